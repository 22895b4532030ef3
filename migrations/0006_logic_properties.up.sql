-- Digests of the grants, comments and options that the loaded script gave its objects. Any other was set by hand.
-- NULL if that load did not note them.
ALTER TABLE narugn.logic_inventory ADD properties text[];
