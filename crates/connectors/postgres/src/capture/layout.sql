SET LOCAL jit = off;
SELECT :snapshot, (
  SELECT json_build_object(
    'oid', c.oid::int8,
    'is_partitioned', c.relkind = 'p',
    'last_number', c.relnatts,
    'identity', concat_ws(' ', 'postgres', pg_postmaster_start_time(), current_database(), c.oid),
    'dropped', ARRAY(SELECT json_build_array(attnum, xmin::text::int8) FROM pg_attribute
                     WHERE attrelid = c.oid AND attisdropped ORDER BY attnum),
    'columns', ARRAY(
      SELECT json_build_object(
        'number', attnum, 'name', attname, 'type_oid', atttypid::int8, 'modifier', atttypmod,
        'type_name', format_type(atttypid, atttypmod), 'nullable', NOT attnotnull,
        'has_default', atthasdef OR attidentity <> '', 'is_generated', attgenerated <> '',
        'is_logged', attgenerated IN (:logged), 'stamp', a.xmin::text::int8, 'is_toastable', attlen = -1,
        'labels', ARRAY(SELECT json_build_array(e.oid::int8, enumlabel) FROM pg_enum e
                        WHERE used <> '{}' AND enumtypid = ANY (used) ORDER BY enumtypid, enumsortorder),
        'fields', (SELECT md5(string_agg(concat(f.attrelid, ' ', f.attnum, ' ', f.atttypid), ',' ORDER BY f.attrelid, f.attnum))
                   FROM pg_type t JOIN pg_attribute f ON f.attrelid = typrelid AND f.attnum > 0
                   WHERE used <> '{}' AND t.oid = ANY (used)))
      FROM pg_attribute a, LATERAL (
        WITH RECURSIVE types(id) AS (
          SELECT a.atttypid WHERE a.atttypid >= 16384
          UNION
          SELECT part FROM types, LATERAL (SELECT * FROM pg_type WHERE oid = id OFFSET 0) t, LATERAL (
            SELECT typbasetype UNION ALL SELECT typelem
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid) parts(part)
          WHERE part >= 16384)
        SELECT ARRAY(SELECT id FROM types) AS used OFFSET 0) made_of
      WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
    'key', coalesce((
      SELECT indkey[:indnkeyatts - 1] FROM pg_index
      WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
        AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])
                        AND NOT (attnotnull AND attgenerated IN (:logged)))
      ORDER BY indisreplident DESC, indisprimary DESC, indnkeyatts, indexrelid LIMIT 1), '{}'),
    'members', (
      WITH RECURSIVE tree(id, link) AS (
        SELECT c.oid, 0::int8
        UNION
        SELECT inhrelid, link_id FROM tree,
          LATERAL (SELECT inhrelid, xmin::text::int8 AS link_id FROM pg_inherits WHERE inhparent = id OFFSET 0) i)
      SELECT json_object_agg(m.oid, json_build_object(
        'link', link, 'file', relfilenode::int8, 'toast', reltoastrelid::int8,
        'listings', coalesce((SELECT json_object_agg(pubname, concat(r.oid, ' ', p.xmin))
                              FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = m.oid), '{}'),
        'now', json_build_object(
          'name', concat(relnamespace::regnamespace, '.', quote_ident(relname)), 'kind', relkind,
          'is_logged', relpersistence = 'p', 'is_owned', pg_has_role(relowner, 'USAGE'),
          'logs_whole_rows', relreplident = 'f',
          'has_primary_key', EXISTS (SELECT FROM pg_index WHERE indrelid = m.oid AND indisprimary AND indimmediate),
          'identity', ARRAY(
            SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])
            WHERE indrelid = m.oid AND indimmediate AND indisvalid
              AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END ORDER BY attnum),
          'spare_index', (
            SELECT quote_ident(i.relname) FROM pg_index JOIN pg_class i ON i.oid = indexrelid
            WHERE indrelid = m.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL
              AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indrelid AND NOT attnotnull
                              AND attnum = ANY (indkey[:indnkeyatts - 1]))
            ORDER BY indisprimary DESC, indnkeyatts, indexrelid LIMIT 1),
          -- Attaching rewrites the catalog's row of every inherited column, but not those of the system columns.
          'is_born_partition', relispartition AND EXISTS (
            SELECT FROM pg_attribute own, pg_attribute system
            WHERE own.attrelid = m.oid AND own.attinhcount > 0 AND system.attrelid = m.oid AND system.attnum = -1
              AND own.xmin = system.xmin AND own.cmin = system.cmin),
          'witnesses', ARRAY(
            SELECT DISTINCT w.xmin::text::int8 FROM pg_class w
            WHERE w.oid = ANY (ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = m.oid) || m.oid || m.reltoastrelid)
            ORDER BY 1),
          'missing', coalesce((SELECT json_object_agg(attname, array_to_string(attmissingval, '')) FROM pg_attribute
                               WHERE attrelid = m.oid AND atthasmissing AND NOT attisdropped), '{}'),
          'merged', ARRAY(SELECT attname FROM pg_attribute
                          WHERE attrelid = m.oid AND link <> 0 AND attislocal AND attinhcount > 0 ORDER BY attnum))) ORDER BY link)
      FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = id OFFSET 0) m
      WHERE link = 0 OR relpersistence <> 't'))
  FROM pg_class c WHERE c.oid = wanted.id AND c.relkind IN ('r', 'p', 'v', 'm', 'f'))
FROM unnest(:tables) WITH ORDINALITY AS wanted(id, place) ORDER BY place
