package pg

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrNotMigrated marks the failure of a query on a table or column that a migration creates.
var ErrNotMigrated = errors.New("run `crit-publisher migrate` or `summarizer migrate` first")

func wrapNotMigrated(err error) error {
	if HasSQLState(err, pgerrcode.UndefinedTable, pgerrcode.UndefinedColumn) && !errors.Is(err, ErrNotMigrated) {
		return fmt.Errorf("%w: %w", err, ErrNotMigrated)
	}
	return err
}

var migratedTable = regexp.MustCompile(`\b(CritRecord|S3QueueObject|SummaryLog)\b`)

// AddMigrationHint adds [ErrNotMigrated] to the error of a catalog query, but only if the missing
// table is one that a migration creates.
func AddMigrationHint(err error) error {
	if HasSQLState(err, pgerrcode.UndefinedTable) && migratedTable.MatchString(err.Error()) {
		return wrapNotMigrated(err)
	}
	return err
}

// GetSQLState returns the SQLSTATE of err, or "" if err is not a server error.
// The package pgerrcode names the codes and their classes.
func GetSQLState(err error) string {
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return ""
	}
	return serverErr.Code
}

// HasSQLState reports whether err is a server error with one of codes.
func HasSQLState(err error, codes ...string) bool { return slices.Contains(codes, GetSQLState(err)) }

// IsConfigError reports whether err is permanent: the connection string has an invalid
// database, password, certificate or option, or a grant or a migration is missing.
func IsConfigError(err error) bool {
	return errors.Is(err, ErrNotMigrated) || HasSQLState(err, pgerrcode.InsufficientPrivilege) || IsLoginRejected(err)
}

// IsStatementError reports whether the server rejected a statement on a connection that still works.
func IsStatementError(err error) bool {
	return GetSQLState(err) != "" && !IsConnectionError(err) && !IsLoginRejected(err)
}

// IsTableInaccessible reports whether a statement failed for lack of a migration or a grant.
func IsTableInaccessible(err error) bool { return IsConfigError(err) && !IsLoginRejected(err) }

// IsConnectionError reports whether a connection was lost, or could not be established for a transient reason.
func IsConnectionError(err error) bool {
	_, isConnectErr := errors.AsType[*pgconn.ConnectError](err)
	if isConnectErr {
		return !IsLoginRejected(err)
	}
	_, isNetworkErr := errors.AsType[*net.OpError](err)
	if isNetworkErr {
		return true
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed) {
		return true
	}
	return pgerrcode.IsConnectionException(GetSQLState(err)) || HasSQLState(err, pgerrcode.AdminShutdown, pgerrcode.CrashShutdown,
		pgerrcode.CannotConnectNow, pgerrcode.DatabaseDropped, pgerrcode.IdleSessionTimeout)
}

// PgBouncer uses one SQLSTATE for all errors, so only the message distinguishes an invalid setting from a full pool.
var poolerConfigMessage = regexp.MustCompile(
	`authentication failed|no such (database|user)|unsupported .*parameter|SSL required|bouncer config error`)

// These TLS and authentication failures have no error type in pgx or in crypto/tls.
var securityFailureMessage = regexp.MustCompile(`server refused TLS connection|remote error: tls|channel binding|require_auth`)

// IsLoginRejected reports whether a server was reached, and rejected the connection string's settings.
func IsLoginRejected(err error) bool {
	connectErr, isConnectErr := errors.AsType[*pgconn.ConnectError](err)
	if !isConnectErr {
		return false
	}
	serverErr, isServerErr := errors.AsType[*pgconn.PgError](connectErr)
	if isServerErr {
		return isLoginError(serverErr)
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](connectErr)
	_, unknownAuthority := errors.AsType[x509.UnknownAuthorityError](connectErr)
	if unverified || unknownAuthority {
		return true
	}
	// With sslmode=prefer, a failed TLS attempt is followed by a plain one, so only the last error counts.
	attempts := strings.Split(connectErr.Error(), "\n")
	return securityFailureMessage.MatchString(attempts[len(attempts)-1])
}

func isLoginError(serverErr *pgconn.PgError) bool {
	switch serverErr.Code {
	case pgerrcode.InvalidPassword, pgerrcode.InvalidAuthorizationSpecification, pgerrcode.InsufficientPrivilege:
		return true
	case pgerrcode.InvalidCatalogName: // The database does not exist.
		return true
	case pgerrcode.UndefinedObject, pgerrcode.InvalidParameterValue, pgerrcode.CantChangeRuntimeParam,
		pgerrcode.SyntaxError, pgerrcode.InvalidName, pgerrcode.FeatureNotSupported: // An option is invalid.
		return true
	case pgerrcode.ProtocolViolation:
		return poolerConfigMessage.MatchString(serverErr.Message)
	}
	return false
}
