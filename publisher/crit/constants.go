package crit

// Values of [Key.Provider].
const (
	ProviderAdobe        = "adobe"
	ProviderAkamai       = "akamai"
	ProviderAlibaba      = "alibaba"
	ProviderAtlassian    = "atlassian"
	ProviderAWS          = "aws"
	ProviderAzure        = "azure"
	ProviderCloudflare   = "cloudflare"
	ProviderConfluent    = "confluent"
	ProviderDigitalOcean = "digitalocean"
	ProviderElastic      = "elastic"
	ProviderFastly       = "fastly"
	ProviderGCP          = "gcp"
	ProviderGitLab       = "gitlab"
	ProviderHashiCorp    = "hashicorp"
	ProviderHetzner      = "hetzner"
	ProviderIBM          = "ibm"
	ProviderLinode       = "linode"
	ProviderMongoDB      = "mongodb"
	ProviderOracle       = "oracle"
	ProviderOVH          = "ovh"
	ProviderSalesforce   = "salesforce"
	ProviderSAP          = "sap"
	ProviderServiceNow   = "servicenow"
	ProviderSnowflake    = "snowflake"
	ProviderTailscale    = "tailscale"
	ProviderTencent      = "tencent"
	ProviderTwilio       = "twilio"
	ProviderVercel       = "vercel"
	ProviderVMware       = "vmware"
	ProviderVultr        = "vultr"
	ProviderZoom         = "zoom"
)

// Well-known values of [Record.Scheme] and [Alias.Scheme]. Any other lower-case token is valid too.
const (
	SchemeCVE  = "cve"
	SchemeGCVE = "gcve"
	SchemeGHSA = "ghsa"
	SchemeOSV  = "osv"
)

// Values of [Record.TemplateFormat].
const (
	FormatAkamaiURL          = "akamai_url"
	FormatAlibabaARN         = "alibaba_arn"
	FormatAtlassianLocator   = "atlassian_locator"
	FormatAWSARN             = "aws_arn"
	FormatAzureResourceID    = "azure_resource_id"
	FormatCloudflareLocator  = "cloudflare_locator"
	FormatDigitalOceanURL    = "digitalocean_url"
	FormatElasticLocator     = "elastic_locator"
	FormatGCPResourceName    = "gcp_resource_name"
	FormatGitLabLocator      = "gitlab_locator"
	FormatHetznerLocator     = "hetzner_locator"
	FormatIBMURL             = "ibm_url"
	FormatLinodeLocator      = "linode_locator"
	FormatMongoDBLocator     = "mongodb_locator"
	FormatOracleOCID         = "oracle_ocid"
	FormatOVHLocator         = "ovh_locator"
	FormatSalesforceURL      = "salesforce_url"
	FormatSAPBTPURL          = "sap_btp_url"
	FormatSAPODataURL        = "sap_odata_url"
	FormatSAPSFURL           = "sap_sf_url"
	FormatServiceNowTableURL = "servicenow_table_url"
	FormatSnowflakeLocator   = "snowflake_locator"
	FormatTencentARN         = "tencent_arn"
	FormatTwilioResourceID   = "twilio_resource_id"
	FormatURI                = "uri"
	FormatVercelLocator      = "vercel_locator"
	FormatVMwareURL          = "vmware_url"
	FormatVultrLocator       = "vultr_locator"
	FormatZoomLocator        = "zoom_locator"
)

// Values of [Record.Status]. Fixed means that a fix exists, not that any deployment has it.
const (
	StatusAffected           = "affected"
	StatusFixed              = "fixed"
	StatusNotAffected        = "not_affected"
	StatusUnderInvestigation = "under_investigation"
)

// Values of [Record.FixPropagation] and [Action.Type].
const (
	FixAutomatic          = "automatic"
	FixConfigChange       = "config_change"
	FixDestroyRecreate    = "destroy_recreate"
	FixUnavailable        = "no_fix_available"
	FixOptIn              = "opt_in"
	FixRebuildAndRedeploy = "rebuild_and_redeploy"
	FixRedeploy           = "redeploy"
	FixRollingReplace     = "rolling_replace"
	FixVersionUpdate      = "version_update"
)

// Values of [Record.Responsibility].
const (
	ResponsibilityCustomerActionRequired = "customer_action_required"
	ResponsibilityCustomerOnly           = "customer_only"
	ResponsibilityProviderOnly           = "provider_only"
	ResponsibilityShared                 = "shared"
)

// Values of [Record.Lifecycle].
const (
	LifecycleConfigOnly         = "config_only"
	LifecycleEphemeral          = "ephemeral"
	LifecycleGlobalControlPlane = "global_control_plane"
	LifecycleStatefulCustomer   = "stateful_customer"
	LifecycleStatefulManaged    = "stateful_managed"
)

// Values of [Dates.DeadlineSource].
const (
	DeadlineCISAKEV        = "cisa_kev"
	DeadlineHIPAA          = "hipaa"
	DeadlineInternalPolicy = "internal_policy"
	DeadlineOther          = "other"
	DeadlinePCIDSS         = "pci_dss"
	DeadlineSOX            = "sox"
)

// Values of [FixVersion.Comparison].
const (
	ComparisonChannelAndGTE = "channel_and_gte"
	ComparisonDateGTE       = "date_gte"
	ComparisonExact         = "exact"
	ComparisonGTE           = "gte"
)

// Values of [Action.StatefulImpact].
const (
	ImpactBackupRecommended     = "backup_recommended"
	ImpactBackupRestoreRequired = "backup_restore_required"
	ImpactDataMigrationRequired = "data_migration_required"
	ImpactNone                  = "none"
)

// Values of [Detection.Phase].
const (
	PhaseExploitation     = "exploitation"
	PhaseMisconfiguration = "misconfiguration"
	PhasePostFix          = "post_fix"
	PhasePreFix           = "pre_fix"
)

// Values of [Detection.PendingReason].
const (
	PendingAccessConstraint          = "access_constraint"
	PendingAwaitingProviderTelemetry = "awaiting_provider_telemetry"
	PendingNoDetectionSurface        = "no_detection_surface"
	PendingReview                    = "pending_review"
	PendingQueryInDevelopment        = "query_in_development"
)
