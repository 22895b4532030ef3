-- NOTIFY across the grid. What the process sends comes from a table that no user can write.

CREATE OR REPLACE FUNCTION narugn._post(channel text, payload text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    IF octet_length(channel) NOT BETWEEN 1 AND 63 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a channel''s name has 1 to 63 bytes',
            HINT = 'Give the name that the sessions LISTEN on.';
    ELSIF octet_length(payload) > 7999 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the payload has %s bytes, and PostgreSQL allows 7999', octet_length(payload)),
            HINT = 'Store the data in a table and send its key.';
    END IF;
    INSERT INTO narugn.outbox (once, channel, payload)
    VALUES (sha256(convert_to(ROW(pg_current_xact_id(), channel, payload)::text, 'UTF8')), channel, payload)
    ON CONFLICT DO NOTHING;
END
$body$;

REVOKE ALL ON narugn.outbox FROM PUBLIC, narugn_user;
REVOKE ALL ON FUNCTION narugn._post(text, text) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION narugn._post(text, text) TO narugn_admin, narugn_user;

CREATE OR REPLACE FUNCTION narugn.notify_all(channel text, payload text DEFAULT '') RETURNS void
LANGUAGE plpgsql AS $body$
BEGIN
    PERFORM narugn._configure('notify_all', json_build_object('channel', channel));
    PERFORM narugn._post(coalesce(channel, ''), coalesce(payload, ''));
    PERFORM narugn._wake('outbox');
END
$body$;
COMMENT ON FUNCTION narugn.notify_all(text, text) IS 'As pg_notify, on every reachable cell';
