package load_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/service/deploy/load"
)

func TestAScriptCannotAlterStateThroughAUsersTable(t *testing.T) {
	for _, setting := range []string{"track_counts = on", "track_counts = off"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.db.Exec(t, "ALTER DATABASE "+s.db.Name+" SET "+setting)
			s.conn = s.session(t, "CREATE TABLE kinds (k int PRIMARY KEY); INSERT INTO kinds VALUES (1), (2)")
			const script = `CREATE TABLE t (k int REFERENCES kinds ON DELETE CASCADE ON UPDATE SET NULL) PARTITION BY LIST (k);
				SELECT state_table('t'); CREATE TABLE rest PARTITION OF t DEFAULT;`
			s.load(script)
			s.exec(`CREATE TABLE later PARTITION OF t FOR VALUES IN (3); INSERT INTO kinds VALUES (3);
				CREATE VIEW mine AS TABLE t; INSERT INTO t VALUES (1), (3); UPDATE t SET k = k`)
			for _, write := range []string{
				"DELETE FROM kinds WHERE k = 1", "DELETE FROM kinds WHERE k = 3", "UPDATE kinds SET k = -k", "TRUNCATE kinds CASCADE", "DELETE FROM mine",
				"DO $$ BEGIN UPDATE mine SET k = 2 WHERE k = 3; EXCEPTION WHEN unique_violation THEN NULL; END $$",
			} {
				require.Equal(t, load.CodeWouldLoseData, s.refuses(script+write, "stored rows of State table t"), write)
			}
			s.load(script + "DELETE FROM kinds WHERE k = 2")
			s.has("TABLE t ORDER BY k", "1 3")
			s.exec("DELETE FROM t")
		})
	}
}

func TestTheGuardHoldsWhereTriggersAreOff(t *testing.T) {
	s := newSite(t)
	s.asSuperuser(t)
	s.load(state("t", "n int") + "INSERT INTO t VALUES (1)")
	s.exec("CREATE VIEW mine AS TABLE t")
	s.refuses(state("t", "n int")+"SET session_replication_role = replica; DELETE FROM mine", "stored rows of State table t")
}
