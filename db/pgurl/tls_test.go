package pgurl_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/vdbkit/vdbkit/internal/dev/local"
	. "github.com/vdbkit/vdbkit/internal/dev/testenv"
	"github.com/vdbkit/vdbkit/internal/pg"
)

// writeCertificate writes name.pem, name.key and name.p12, for a self-signed certificate of 127.0.0.1 and db.test.
func writeCertificate(t *testing.T, dir, name string) {
	t.Helper()
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{"db.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)
	files := map[string][]byte{
		".pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		".key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(key))(t)}),
		".p12": Must(pkcs12.Modern.Encode(key, Must(x509.ParseCertificate(der))(t), nil, "secret"))(t),
	}
	for extension, contents := range files {
		path := filepath.Join(dir, name+extension)
		NoError(t, os.WriteFile(path, contents, 0o600))
		ChownToServerAccount(t, path)
	}
}

func TestParseConfig_TLSOptions(t *testing.T) {
	t.Parallel()
	dir := CreateServerDirectory(t)
	for _, name := range []string{"server", "client", "untrusted"} {
		writeCertificate(t, dir, name)
	}
	server := Must(local.StartPostgres(t.Context(), map[string]string{
		"fsync": "off", "ssl": "on", "ssl_ca_file": dir + "/client.pem",
		"ssl_cert_file": dir + "/server.pem", "ssl_key_file": dir + "/server.key",
	}))(t)
	t.Cleanup(func() { NoError(t, server.Close()) })
	base := Connect(t, server.URL("postgres"))

	const rejected, plain, encrypted, identified = "rejected", "false", "true", "true/CN=client"
	for options, expected := range map[string]string{
		"sslmode=disable":          plain,
		"sslmode=disable&ssl=true": encrypted,
		"sslmode=require":          encrypted,

		"sslmode=no-verify":                              encrypted,
		"sslmode=no-verify&sslrootcert=$/untrusted.pem":  encrypted,
		"sslmode=disable&ssl=no-verify":                  encrypted,
		"sslmode=disable&ssl=1":                          rejected,
		"sslmode=disable&ssl=1&sslrootcert=$/server.pem": encrypted,
		"sslmode=disable&ssl=0":                          plain,
		"sslmode=require&ssl=0":                          encrypted,
		"sslmode=verify-full&ssl=true":                   rejected,
		"sslmode=verify-full&ssl=no-verify":              rejected,

		"sslmode=require&host=/absent&hostaddr=127.0.0.1":                                 encrypted,
		"sslmode=require&host=db.invalid&hostaddr=127.0.0.1":                              encrypted,
		"sslmode=verify-full&sslrootcert=$/server.pem&host=db.invalid&hostaddr=127.0.0.1": rejected,
		"sslmode=verify-full&sslrootcert=$/server.pem&host=db.test&hostaddr=127.0.0.1":    encrypted,

		"sslaccept=strict&sslmode=prefer":                                     rejected,
		"sslaccept=strict&sslmode=require":                                    rejected,
		"sslaccept=strikt&sslmode=require":                                    rejected,
		"sslaccept=strict&sslmode=require&sslcert=$/untrusted.pem":            rejected,
		"sslaccept=strict&sslmode=require&sslcert=$/server.pem":               encrypted,
		"sslaccept=strict&sslmode=prefer&sslcert=$/server.pem&host=localhost": rejected, // The certificate is for another name.
		"sslmode=require&sslcert=$/server.pem":                                encrypted,
		"sslmode=require&sslcert=$/untrusted.pem":                             rejected,

		"sslaccept=accept_invalid_certs&sslmode=require&sslcert=$/untrusted.pem":   encrypted,
		"sslaccept=accept_invalid_certs&sslmode=verify-ca&sslcert=$/untrusted.pem": rejected,
		"sslaccept=accept_invalid_certs&sslmode=verify-full":                       rejected,

		"sslmode=require&sslcert=$/server.pem&sslidentity=$/client.p12&sslpassword=secret": identified,
		"sslmode=require&sslcert=$/client.pem&sslkey=$/client.key":                         identified,
	} {
		var actual string
		pool := ConnectWith(t, base, strings.ReplaceAll(options, "$", dir))
		err := pool.QueryRow(t.Context(), "SELECT concat(ssl::text, client_dn) FROM pg_stat_ssl WHERE pid = pg_backend_pid()").Scan(&actual)
		if pg.IsConfigError(err) {
			actual = rejected
		}
		if actual != expected {
			t.Errorf("%s: actual %q (%v), expected %q", options, actual, err, expected)
		}
	}
}
