package gridport_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestEachEncodingIsPostgreSQLs(t *testing.T) {
	cell, conn := home(t), admin(t)
	cell.Exec(t, `CREATE OR REPLACE FUNCTION alphabet(encoding name) RETURNS bytea LANGUAGE plpgsql AS $$
		DECLARE letters bytea := '';
		BEGIN
			FOR b IN 160..415 LOOP
				BEGIN
					IF convert_from(set_byte('x', 0, b % 256), encoding) !~ '[\u0080-\u009f]' THEN letters := letters || set_byte('x', 0, b % 256); END IF;
				EXCEPTION WHEN data_exception THEN NULL;
				END;
			END LOOP;
			RETURN letters;
		END $$`)
	exec(t, conn, "SET narugn.target = '1,1'")
	for _, name := range cell.Rows(t, `SELECT pg_encoding_to_char(n) FROM generate_series(8, 33) n`) {
		exec(t, conn, "SET client_encoding = "+name)
		var letters, asUTF8 []byte
		require.NoError(t, conn.QueryRow(t.Context(), "SELECT a, convert(a, $1, 'UTF8') FROM alphabet($1) a", name).Scan(&letters, &asUTF8))
		result := conn.PgConn().ExecParams(t.Context(), "SELECT $1::text, convert_to($1, 'UTF8') FROM one", [][]byte{letters}, nil, nil, []int16{1}).Read()
		require.NoError(t, result.Err, name)
		assert.Equal(t, [][]byte{letters, asUTF8}, result.Rows[0], name)
	}
}

func TestClientEncoding(t *testing.T) {
	conn := testgrid.Connect(t, readerURL(t)+"?client_encoding=iso-8859-1")
	speaks := func(name, letter string) {
		t.Helper()
		assert.Equal(t, name, conn.PgConn().ParameterStatus("client_encoding"))
		assert.Equal(t, []string{name}, sorted(t, conn, "SHOW client_encoding"))
		assert.Equal(t, onEach(letter), sorted(t, conn, fmt.Sprintf("SELECT note FROM orders WHERE note = '%s'", letter)))
	}
	speaks("LATIN1", "\xe9")
	exec(t, conn, "SET app.name = '\xe9'")
	speaks("LATIN1", "\xe9")
	exec(t, conn, "BEGIN; SET LOCAL client_encoding = utf8; SET LOCAL app.other = 1")
	speaks("UTF8", "é")
	exec(t, conn, "COMMIT")
	speaks("LATIN1", "\xe9")
	exec(t, conn, "SET NAMES 'WIN1252'")
	speaks("WIN1252", "\xe9")
	assert.Equal(t, []string{"\xe9"}, sorted(t, conn, "SHOW app.name"))
	exec(t, conn, "RESET client_encoding")
	speaks("LATIN1", "\xe9")

	assert.Contains(t, fails(t, conn, "42P01", "TABLE caf\xe9").Message, "caf\xe9")
	fails(t, conn, "22P05", "SELECT chr(8364) FROM one")
	hasCode(t, "0A000", conn.PgConn().ExecParams(t.Context(), "SELECT ARRAY[note] FROM orders", nil, nil, nil, []int16{1}).Read().Err)
	var file strings.Builder
	_, err := conn.PgConn().CopyTo(t.Context(), &file, "COPY (SELECT chr(233) AS \xe0) TO STDOUT CSV HEADER")
	require.NoError(t, err)
	assert.Equal(t, "\xe0\n\xe9\n", file.String())
}
