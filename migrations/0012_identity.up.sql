-- SQL functions now prove who calls with locks, so the tokens go.
-- The key lets nobody in. It is how the database knows that it has reached its own process, and not another program on that port.
ALTER TABLE narugn.door DROP admin_token, DROP user_token, ADD process_key text NOT NULL DEFAULT '', DISABLE ROW LEVEL SECURITY;

-- Only the owner may lock this, which shows the process that a connection comes from narugn._connect. No vacuum ever locks a view.
CREATE VIEW narugn._proof AS SELECT;

-- The user whose job a batch belongs to. It is empty for an admin's, and for one from before users were told apart.
ALTER TABLE narugn.job_batch ADD COLUMN role text NOT NULL DEFAULT '', DROP CONSTRAINT job_batch_pkey, ADD PRIMARY KEY (job, admin, batch, role);

CREATE TYPE narugn._connection AS (link text, role text, admin boolean);
CREATE TYPE narugn._submission AS (job narugn.job, items text[]);

DROP FUNCTION IF EXISTS narugn._connect, narugn._connect_admin, narugn._connect_user, narugn._prepare_login,
    narugn._job_add, narugn._job_add_admin, narugn._job_add_user;

-- All users shared one login, and so what it owns. The role narugn_user keeps that as it was, and the owner can dump it.
DO $$
DECLARE
    here constant oid := (SELECT oid FROM pg_database WHERE datname = current_database());
    login name;
    owns boolean;
BEGIN
    FOR login, owns IN
        SELECT rolname, found.owns FROM pg_roles AS r,
               LATERAL (SELECT EXISTS (SELECT FROM pg_shdepend WHERE dbid = here AND refobjid = r.oid AND deptype = 'o')) AS found(owns)
         WHERE rolname ~ '^narugn_login_[0-9]+$' AND (found.owns OR rolname = 'narugn_login_' || here)
    LOOP
        BEGIN
            IF owns AND NOT pg_has_role(login, 'USAGE') THEN
                EXECUTE format('GRANT %I TO %I', login, current_user)
                    || CASE WHEN current_setting('server_version_num')::int >= 160000 THEN ' WITH INHERIT TRUE' ELSE '' END;
            END IF;
            IF owns THEN
                EXECUTE format('REASSIGN OWNED BY %I TO narugn_user', login);
            END IF;
            BEGIN
                EXECUTE format('DROP ROLE %I', login);
            EXCEPTION WHEN dependent_objects_still_exist THEN
                EXECUTE format('ALTER ROLE %I NOLOGIN PASSWORD NULL', login);
            END;
        EXCEPTION WHEN insufficient_privilege THEN
            IF owns THEN
                RAISE insufficient_privilege USING MESSAGE = format('role %I owns what users have created, and role %I may not take it over', login, current_user),
                    HINT = format('As a superuser, run in this database: REASSIGN OWNED BY %I TO narugn_user;', login);
            END IF;
        END;
    END LOOP;
END
$$;
