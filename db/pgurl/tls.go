package pgurl

import (
	"cmp"
	"crypto/tls"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"software.sslmate.com/src/go-pkcs12"
)

// sslModes are in ascending order of strength.
var sslModes = []string{"", "disable", "allow", "prefer", "no-verify", "require", "verify-ca", "verify-full"}

// sslOptionModes maps the ssl option to an sslmode. libpq defines only ssl=true. The other values
// are those of node-postgres, the driver of Prisma 7 and 8.
var sslOptionModes = map[string]string{
	"true": "require", "1": "verify-full", "no-verify": "no-verify", "0": "disable", "false": "disable",
}

// translateNodeTLS replaces the TLS options of node-postgres with libpq's.
func translateNodeTLS(query urlQuery) error {
	if value, isSet := query["ssl"]; isSet {
		mode, isValid := sslOptionModes[value]
		if !isValid {
			return errors.New("ssl must be true, false, 1, 0 or no-verify")
		}
		strength := slices.Index(sslModes, query["sslmode"])
		if strength >= 0 && strength < slices.Index(sslModes, mode) { // pgx reports an invalid sslmode.
			query["sslmode"] = mode
		}
		delete(query, "ssl")
	}
	if query["sslmode"] == "no-verify" {
		query["sslmode"] = "require"
		query["sslrootcert"] = "" // With a root certificate, require verifies.
	}
	return nil
}

// translatePrismaTLS sets libpq's options to at least the strength of sslaccept and sslcert in Prisma 6 and earlier.
func translatePrismaTLS(address string, query urlQuery) {
	// Prisma treats every other value as "strict".
	acceptsInvalid := query["sslaccept"] == "accept_invalid_certs"
	if query["sslaccept"] != "" && !acceptsInvalid && query["sslmode"] != "disable" {
		query["sslmode"] = "verify-full"
	}

	// To libpq, sslcert is the client's certificate, and comes with a key, here or in the
	// environment. To Prisma it comes alone, and is the CA certificate.
	if query["sslcert"] == "" || query["sslkey"] != "" {
		return
	}
	if _, err := pgconn.ParseConfig(address + query.encode()); err == nil {
		return
	}
	if !acceptsInvalid || strings.HasPrefix(query["sslmode"], "verify-") {
		query["sslrootcert"] = cmp.Or(query["sslrootcert"], query["sslcert"])
	}
	delete(query, "sslcert")
}

// loadClientCertificate makes every TLS connection present the certificate in the PKCS #12 file at path.
func loadClientCertificate(config *pgconn.Config, path, password string) error {
	file, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	key, leaf, caCertificates, err := pkcs12.DecodeChain(file, password)
	if err != nil {
		return err
	}
	identity := tls.Certificate{PrivateKey: key, Certificate: [][]byte{leaf.Raw}}
	for _, caCertificate := range caCertificates {
		identity.Certificate = append(identity.Certificate, caCertificate.Raw)
	}

	for _, attempt := range append(config.Fallbacks, &pgconn.FallbackConfig{TLSConfig: config.TLSConfig}) {
		if attempt.TLSConfig != nil {
			attempt.TLSConfig.Certificates = []tls.Certificate{identity}
		}
	}
	return nil
}
