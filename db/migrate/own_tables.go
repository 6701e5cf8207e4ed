package migrate

// ownTables are the vdbkit_* tables as the last migration leaves them, which
// TestUp_RestoresDroppedTables verifies. The migrations document the columns.
var ownTables = []table{
	{
		name: "vdbkit_record",
		columns: []column{
			{"vuln_id", "text", notNull},
			{"provider", "text", notNull},
			{"service", "text", notNull},
			{"resource_type", "text", notNull},
			{"vex_version", "integer", "NOT NULL DEFAULT 0"},
			{"vex_bucket", "text", ""},
			{"vex_key", "text", ""},
			{"vex_in_doubt", "boolean", "NOT NULL DEFAULT false"},
			{"withdrawn_at", "bigint", ""},
			{"withdrawn_reason", "text", ""},
			{"content_hash", "text", ""},
			{"row_hash", "bigint", ""},
			{"row_time", "bigint", ""},
			{"archived_time", "bigint", ""},
			{"stored_at", "bigint", ""},
			{"producer", "text", ""},
			{"aliases", "jsonb", ""},
			{"overrides", "text[]", ""},
			{"change_number", "bigint", ""},
			{"change_time", "bigint", ""},
		},
		uniqueKey: []string{"vuln_id", "provider", "service", "resource_type"},
		constraints: `PRIMARY KEY $key,
			CONSTRAINT vdbkit_record_version CHECK (vex_version > 0 OR vex_version = 0 AND vex_key IS NULL),
			CONSTRAINT vdbkit_record_withdrawal CHECK ((withdrawn_at IS NULL) = (withdrawn_reason IS NULL))`,
		setupSQL: `CREATE INDEX vdbkit_record_aliases ON vdbkit_record USING gin (aliases jsonb_path_ops)
			    WITH (fastupdate = off) WHERE aliases IS NOT NULL;
			CREATE INDEX vdbkit_record_changes ON vdbkit_record (change_number, vuln_id, provider, service, resource_type)
			    WHERE change_number IS NOT NULL;
			CREATE INDEX vdbkit_record_withdrawn ON vdbkit_record (vuln_id, provider, service, resource_type)
			    WHERE withdrawn_at IS NOT NULL`,
	},
	{
		name: "vdbkit_vex_outbox",
		columns: []column{
			{"vuln_id", "text", notNull},
			{"provider", "text", notNull},
			{"service", "text", notNull},
			{"resource_type", "text", notNull},
			{"version", "integer", notNull},
			{"bucket", "text", ""},
			{"key", "text", notNull},
			{"dated", "bigint", notNull},
			{"producer", "text", notNull},
			{"record", "jsonb", ""},
			{"withdrawn_reason", "text", ""},
			{"owed_since", "bigint", notNull},
			{"failed_at", "timestamp with time zone", ""},
		},
		uniqueKey: []string{"vuln_id", "provider", "service", "resource_type", "version"},
		constraints: `PRIMARY KEY $key,
			CONSTRAINT vdbkit_vex_outbox_version CHECK (version > 0),
			CONSTRAINT vdbkit_vex_outbox_subject CHECK (record IS NOT NULL OR withdrawn_reason IS NOT NULL)`,
		setupSQL: `CREATE INDEX vdbkit_vex_outbox_order ON vdbkit_vex_outbox (coalesce(bucket, ''), coalesce(failed_at, '-infinity'))`,
	},
	{
		name: "vdbkit_archive",
		columns: []column{
			{"name", "text", `COLLATE "C" NOT NULL`},
			{"bucket", "text", notNull},
			{"area", "text", notNull},
			{"key", "text", notNull},
			{"generated_at", "bigint", ""},
			{"producer", "text", ""},
			{"summary", "text", ""},
			{"directory", "text", `COLLATE "C"`},
			{"content_hash", "text", ""},
			{"overrides", "text[]", ""},
			{"adopted", "boolean", "NOT NULL DEFAULT false"},
			{"conflict_at", "bigint", ""},
			{"body", "bytea", ""},
		},
		uniqueKey: []string{"name", "bucket", "area"},
		constraints: `PRIMARY KEY $key,
			CONSTRAINT vdbkit_archive_area CHECK (area IN ('approved', 'rejected', 'withdrawn', 'snapshot'))`,
		setupSQL: `CREATE INDEX vdbkit_archive_directory ON vdbkit_archive (directory) WHERE directory IS NOT NULL;
			CREATE INDEX vdbkit_archive_undelivered ON vdbkit_archive (coalesce(directory, ''), name) WHERE body IS NOT NULL`,
	},
	{
		name: "vdbkit_drained_key",
		columns: []column{
			{"key", "text", `COLLATE "C" NOT NULL`},
			{"bucket", "text", notNull},
		},
		uniqueKey:   []string{"key", "bucket"},
		constraints: "PRIMARY KEY $key",
	},
	{
		name:        "vdbkit_claim",
		persistence: "UNLOGGED",
		columns: []column{
			{"key", "text", `COLLATE "C" NOT NULL`},
			{"bucket", "text", notNull},
			{"expires_at", "timestamp with time zone", notNull},
		},
		uniqueKey:   []string{"key", "bucket"},
		constraints: "PRIMARY KEY $key",
	},
	{
		name: "vdbkit_state",
		columns: []column{
			{"singleton", "boolean", "NOT NULL DEFAULT true"},
			{"change_number", "bigint", "NOT NULL DEFAULT 0"},
			{"repair_due", "boolean", "NOT NULL DEFAULT false"},
			{"checked_buckets", "text[]", "NOT NULL DEFAULT '{}'"},
		},
		uniqueKey:   []string{"singleton"},
		constraints: "PRIMARY KEY $key, CHECK (singleton)",
		setupSQL:    "INSERT INTO vdbkit_state (repair_due) VALUES (true)",
	},
	{
		name: "vdbkit_change",
		columns: []column{
			{"number", "bigint", notNull},
			{"token", "uuid", "NOT NULL DEFAULT gen_random_uuid()"},
		},
		uniqueKey:   []string{"number"},
		constraints: "PRIMARY KEY $key",
		setupSQL:    "INSERT INTO vdbkit_change (number) SELECT change_number FROM vdbkit_state",
	},
}

// rebuiltTables are those whose rows only `crit-publisher reconcile --repair` can restore.
var rebuiltTables = []string{"CritRecord", "S3QueueObject", "vdbkit_record", "vdbkit_vex_outbox", "vdbkit_archive"}
