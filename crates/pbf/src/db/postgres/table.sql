-- Describes the table $1, and its place in the publication $2. It locks no table of the user's.
WITH RECURSIVE tree (oid, attached) AS (
    SELECT to_regclass($1)::oid, ''
    UNION
    SELECT i.inhrelid, i.xmin::text FROM pg_inherits i JOIN tree ON i.inhparent = tree.oid
)
SELECT json_build_object(
    'has_row_security', row_security_active(root.oid),
    'primary_key', ARRAY(
        SELECT a.attname
        FROM pg_index x, unnest(x.indkey) WITH ORDINALITY k (attnum, place), pg_attribute a
        WHERE x.indrelid = root.oid AND x.indisprimary AND k.place <= x.indnkeyatts
            AND a.attrelid = root.oid AND a.attnum = k.attnum
        ORDER BY k.place),
    'columns', ARRAY(
        SELECT json_build_object(
            'name', a.attname,
            'version', concat(a.attnum, ' ', a.xmin),
            'type_id', a.atttypid::int8,
            'base_type', base.typname,
            'modifier', base.modifier,
            'labels', CASE WHEN base.typtype = 'e' THEN ARRAY(
                SELECT enumlabel FROM pg_enum WHERE enumtypid = base.oid ORDER BY oid) END,
            'ignores_case', a.attcollation <> 0
                AND NOT (SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation),
            'generated', a.attgenerated,
            'is_readable', has_column_privilege(root.oid, a.attnum, 'SELECT') IS TRUE)
        FROM pg_attribute a, LATERAL (
            WITH RECURSIVE domains (oid, typname, typtype, typbasetype, typtypmod, modifier) AS (
                SELECT oid, typname, typtype, typbasetype, typtypmod, a.atttypmod
                FROM pg_type WHERE oid = a.atttypid
                UNION ALL
                SELECT t.oid, t.typname, t.typtype, t.typbasetype, t.typtypmod,
                    greatest(d.typtypmod, d.modifier)
                FROM domains d JOIN pg_type t ON t.oid = d.typbasetype)
            SELECT * FROM domains WHERE typtype <> 'd') base
        WHERE a.attrelid = root.oid AND a.attnum > 0 AND NOT a.attisdropped
        ORDER BY a.attnum),
    'members', ARRAY(
        SELECT json_build_object(
            'id', c.oid::int8,
            'name', concat(c.relnamespace::regnamespace, '.', quote_ident(c.relname)),
            'kind', c.relkind,
            'is_logged', c.relpersistence = 'p',
            'is_partition', c.relispartition AND c.oid <> root.oid,
            'is_owned', pg_has_role(c.relowner, 'USAGE'),
            'version', concat(tree.attached, ' ', (SELECT xmin FROM pg_type WHERE oid = c.reltype)),
            'file', c.relfilenode::int8,
            'sends_whole_rows', c.relreplident = 'f',
            'replica_key', ARRAY(
                SELECT a.attname
                FROM pg_index x, unnest(x.indkey) WITH ORDINALITY k (attnum, place), pg_attribute a
                WHERE x.indrelid = c.oid AND x.indimmediate AND x.indisvalid
                    AND CASE c.relreplident
                        WHEN 'd' THEN x.indisprimary WHEN 'i' THEN x.indisreplident END
                    AND k.place <= x.indnkeyatts AND a.attrelid = c.oid AND a.attnum = k.attnum),
            'entry', r.oid::int8,
            'is_published_in_part',
                coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
        FROM tree JOIN pg_class c ON c.oid = tree.oid
            LEFT JOIN pg_publication_rel r ON r.prrelid = c.oid
                AND r.prpubid = (SELECT oid FROM pg_publication WHERE pubname = $2)
        ORDER BY c.oid <> root.oid, c.oid, tree.attached))
FROM pg_class root
WHERE root.oid = to_regclass($1)
