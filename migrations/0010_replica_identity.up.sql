-- Each load deletes this table's rows, which a database that publishes all its tables refuses without this.
ALTER TABLE narugn.logic_mark REPLICA IDENTITY FULL;
