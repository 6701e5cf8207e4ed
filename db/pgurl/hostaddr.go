package pgurl

import (
	"errors"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// applyHostAddresses makes config connect to libpq's hostaddr, a list with one address for each host. An
// empty item means that its host is resolved. The host names stay in the TLS configurations, which
// verify the certificates against them.
func applyHostAddresses(config *pgconn.Config, hostaddr string) error {
	addresses := strings.Split(hostaddr, ",")
	errHostCount := errors.New("hostaddr must have one address for each TCP host")
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	attempts := append([]*pgconn.FallbackConfig{first}, config.Fallbacks...)

	// With sslmode=prefer or allow, each host has two attempts: one with TLS and one without.
	attemptsPerHost := 1
	if len(attempts) > 1 && (attempts[0].TLSConfig == nil) != (attempts[1].TLSConfig == nil) {
		attemptsPerHost = 2
	}
	if len(attempts) != attemptsPerHost*len(addresses) {
		return errHostCount
	}
	for index, attempt := range attempts {
		address := addresses[index/attemptsPerHost]
		switch parsed, err := netip.ParseAddr(address); {
		case address == "":
		case err != nil || parsed.Zone() != "":
			return errors.New("hostaddr must be a list of IP addresses")
		case filepath.IsAbs(attempt.Host):
			return errHostCount
		default:
			attempt.Host = address
		}
	}
	config.Host = first.Host
	return nil
}
