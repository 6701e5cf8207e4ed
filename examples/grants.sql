-- The least that each job needs. Create the two login roles, migrate, and then run this as the
-- tables' owner. It may be run again. It grants on the tables that the search path finds, so for a
-- schema other than public:
--
--   psql -v ON_ERROR_STOP=1 -c 'SET search_path = vdb' -f examples/grants.sql

-- Deletes withdraw a record, merge the rows of two copies of one envelope, and clear finished work.
GRANT SELECT, INSERT, UPDATE, DELETE ON "CritRecord", "S3QueueObject", vdbkit_vex_outbox, vdbkit_claim,
    vdbkit_archive, vdbkit_change TO vdbkit_publisher;
GRANT SELECT, INSERT, UPDATE ON vdbkit_record, vdbkit_state TO vdbkit_publisher;
GRANT SELECT, INSERT ON vdbkit_drained_key TO vdbkit_publisher;

GRANT SELECT, INSERT ON "SummaryLog" TO vdbkit_summarizer;

DO $$
DECLARE
    -- What the built-in statistics read. Add the tables that a site's catalog reads.
    corpus text[] := ARRAY[
        'CritRecord', 'CVEMetadata', 'CVEAlias', 'CVEMetadataReferences', 'CVEProblemType', 'CVEMetric',
        'CVEAffected', 'CVEAffectedVersion', 'CVEImpact', 'SSVCDecision', 'EpssScore', 'CessScore', 'Kev',
        'PackageVersion', 'Exploit', 'ExploitCVE', 'SnortRule', 'SnortRuleCVE', 'MalwareIoc', 'MalwareCampaign',
        'MalwareCampaignAdvisory', 'CVEAiDiscovery', 'CVEAiAssistedExploit'];
    table_name text;
    schema_name text;
BEGIN
    FOREACH table_name IN ARRAY corpus LOOP
        IF to_regclass(quote_ident(table_name)) IS NULL THEN
            RAISE NOTICE 'there is no table "%": disable the labels that read it', table_name;
        ELSE
            EXECUTE format('GRANT SELECT ON %I TO vdbkit_summarizer', table_name);
        END IF;
    END LOOP;

    -- A role does not see the tables of a schema that it may not use.
    FOR schema_name IN
        SELECT DISTINCT relnamespace::regnamespace::text FROM pg_class
        WHERE relname = ANY (corpus || ARRAY['S3QueueObject', 'SummaryLog']) AND pg_table_is_visible(oid)
    LOOP
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO vdbkit_publisher, vdbkit_summarizer', schema_name);
    END LOOP;
END
$$;
