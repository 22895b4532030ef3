-- The options of dblink's connection to the process, less its address and login. libpq would take whatever is left
-- out here from the PostgreSQL server's own PG* variables, service file and home, which are there for other connections.
CREATE OR REPLACE FUNCTION narugn._dblink_options(encrypted boolean) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    -- Channel binding proves who is at the other end, so no certificate is checked or sent.
    -- An empty path would mean the file in ~/.postgresql; this one cannot exist.
    options text := concat_ws(' ',
        CASE WHEN encrypted THEN 'sslmode=require channel_binding=require' ELSE 'sslmode=disable channel_binding=disable' END,
        'sslrootcert=/dev/null/none sslcert=/dev/null/none gssencmode=disable',
        $$ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version=''$$,
        $$hostaddr='' options='' replication='' target_session_attrs=any client_encoding=UTF8$$,
        'connect_timeout=5 keepalives=1 keepalives_idle=2 keepalives_interval=1 tcp_user_timeout=5000');
    newer text;
BEGIN
    -- An older libpq refuses these, and its version need not be the server's.
    FOREACH newer IN ARRAY ARRAY['require_auth=scram-sha-256', 'sslcertmode=disable', 'sslnegotiation=postgres',
                                 'min_protocol_version=3.0', 'max_protocol_version=3.0'] LOOP
        BEGIN
            PERFORM {{dblink}}.dblink_fdw_validator(ARRAY[newer], 'pg_foreign_server'::regclass);
            options := options || ' ' || newer;
        EXCEPTION WHEN fdw_option_name_not_found THEN NULL;
        END;
    END LOOP;
    RETURN options;
END
$body$;
