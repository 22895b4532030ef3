package dsn

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ways lists the driver's attempts in order: for each host one or, if TLS is optional, two.
func ways(config *pgx.ConnConfig) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

func onSocket(host string) bool {
	network, _ := pgconn.NetworkAddress(host, 0)
	return network == "unix"
}

// waysByHost groups the attempts by the entry in the list of hosts that they come from.
func waysByHost(config *pgx.ConnConfig) (hosts [][]*pgconn.FallbackConfig) {
	for rest := ways(config); len(rest) > 0; {
		n := 1
		if len(rest) > 1 && rest[0].Host == rest[1].Host && (rest[0].TLSConfig == nil) != (rest[1].TLSConfig == nil) {
			n = 2
		}
		hosts, rest = append(hosts, rest[:n]), rest[n:]
	}
	return hosts
}

// applyHostaddr puts the addresses in the place of the names. The driver has
// used the names by now, for the password file and for checking certificates.
func (k keywords) applyHostaddr(config *pgx.ConnConfig) error {
	if k["hostaddr"] == "" {
		return nil
	}
	addresses, hosts := strings.Split(k["hostaddr"], ","), waysByHost(config)
	if len(addresses) != len(hosts) {
		return refusal("hostaddr", "give one address for each host")
	}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		if _, err := netip.ParseAddr(address); err != nil {
			return refusal("hostaddr", "give a numeric address, and the name as host")
		}
		for _, way := range hosts[i] {
			if onSocket(way.Host) {
				return refusal("hostaddr", "it does not go with a host that is a socket's folder")
			}
			way.Host = address
		}
	}
	config.Host = hosts[0][0].Host
	return nil
}

// applyTCP takes 0, as libpq does, to mean the default.
func (k keywords) applyTCP(config *pgx.ConnConfig) error {
	numbers := map[string]int{"keepalives": 1}
	for _, keyword := range []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"} {
		if k[keyword] == "" {
			continue
		}
		n, err := strconv.ParseInt(strings.TrimSpace(k[keyword]), 10, 32)
		if err != nil || n < 0 {
			return refusal(keyword, "give a whole number, 0 or more")
		}
		numbers[keyword] = int(n)
	}
	dialer := &net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1, Control: limitUnacknowledged(numbers["tcp_user_timeout"])}
	dialer.KeepAliveConfig = net.KeepAliveConfig{
		Enable:   numbers["keepalives"] != 0,
		Idle:     time.Duration(numbers["keepalives_idle"]) * time.Second,
		Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
		Count:    numbers["keepalives_count"],
	}
	config.DialFunc = dialer.DialContext
	return nil
}
