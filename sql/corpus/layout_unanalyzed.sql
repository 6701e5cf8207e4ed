-- The tables have never been vacuumed or analyzed. Building an index counts a table's rows, so
-- those counts are reset too, and the planner can estimate only from each file's size.

UPDATE pg_class SET reltuples = -1, relpages = 0 WHERE relkind = 'r' AND relnamespace = current_schema::regnamespace;
