-- A comma in a target's value now makes a list, and a star a pattern. Quotes keep the values of stored jobs literal.
-- Ended jobs are included, since job_retry resumes them.
UPDATE narugn.job
   SET target = (SELECT string_agg(regexp_replace(term[1], '^([^="!]+!?=)([^"]*[,*][^"]*)$', E'\\1"\\2"'), '' ORDER BY n)
                   FROM regexp_matches(target, E'(?:"[^"]*"|[^ \t\n\f\r"])+|.', 'g') WITH ORDINALITY AS terms(term, n))
 WHERE target ~ '=.*[,*]';
