package dsn

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// variables has the keywords of libpq 15 to 18 that the driver would send to the server as
// settings, each with the environment variable that stands for it, if one does.
var variables = map[string]string{
	"fallback_application_name": "",
	"gssdelegation":             "PGGSSDELEGATION",
	"gssencmode":                "PGGSSENCMODE",
	"gsslib":                    "PGGSSLIB",
	"hostaddr":                  "PGHOSTADDR",
	"keepalives":                "",
	"keepalives_count":          "",
	"keepalives_idle":           "",
	"keepalives_interval":       "",
	"load_balance_hosts":        "PGLOADBALANCEHOSTS",
	"oauth_client_id":           "",
	"oauth_client_secret":       "",
	"oauth_issuer":              "",
	"oauth_scope":               "",
	"replication":               "",
	"requirepeer":               "PGREQUIREPEER",
	"requiressl":                "PGREQUIRESSL",
	"scram_client_key":          "",
	"scram_server_key":          "",
	"ssl":                       "", // the driver takes ssl=true, and leaves any other value
	"ssl_max_protocol_version":  "PGSSLMAXPROTOCOLVERSION",
	"ssl_min_protocol_version":  "PGSSLMINPROTOCOLVERSION",
	"sslcompression":            "PGSSLCOMPRESSION",
	"sslcrl":                    "PGSSLCRL",
	"sslcrldir":                 "PGSSLCRLDIR",
	"sslkeylogfile":             "",
	"tcp_user_timeout":          "",
}

// keywords holds the values of those keywords. An empty one is not set.
type keywords map[string]string

// takeKeywords removes them from the settings for the server.
func takeKeywords(config *pgx.ConnConfig) keywords {
	k := keywords{}
	for keyword, variable := range variables {
		value, given := config.RuntimeParams[keyword]
		if !given {
			value = os.Getenv(variable)
		}
		k[keyword] = value
		delete(config.RuntimeParams, keyword)
	}
	return k
}

// apply has no use for gsslib and gssdelegation, which matter only in a Kerberos
// login, nor for sslcompression, which every supported server turns down.
func (k keywords) apply(config *pgx.ConnConfig) error {
	k.applySettings(config)
	return cmp.Or(k.refuse(config), k.applyHostaddr(config), k.applyTLSVersions(config), k.applyTCP(config))
}

// refuse turns down what Narugn cannot do, wherever libpq would have done it.
func (k keywords) refuse(config *pgx.ConnConfig) error {
	var socket, plain, verified bool
	for _, way := range ways(config) {
		socket = socket || onSocket(way.Host)
		plain = plain || way.TLSConfig == nil && !onSocket(way.Host)
		verified = verified || way.TLSConfig != nil && way.TLSConfig.RootCAs != nil
	}
	const (
		noRevocation = "Narugn does not check revocation lists"
		noOAuth      = "Narugn cannot log in with OAuth; use a password or a client certificate"
		noKeys       = "Narugn cannot log in with SCRAM keys; use the password"
	)
	for _, rule := range []struct {
		keyword  string
		applies  bool
		harmless []string
		why      string
	}{
		{"gssencmode", true, []string{"disable", "prefer"}, "Narugn cannot encrypt with GSSAPI; give disable or prefer, and use sslmode"},
		{"load_balance_hosts", true, []string{"disable"}, "Narugn tries the hosts in their order; give disable"},
		{"oauth_client_id", true, nil, noOAuth},
		{"oauth_client_secret", true, nil, noOAuth},
		{"oauth_issuer", true, nil, noOAuth},
		{"oauth_scope", true, nil, noOAuth},
		{"replication", true, []string{"0", "false", "no", "off"}, "Narugn needs an ordinary session"},
		{"requirepeer", socket, nil, "Narugn does not check who owns the server's socket; guard the socket's folder instead"},
		{"requiressl", plain, []string{"0"}, "write sslmode=require instead"},
		{"scram_client_key", true, nil, noKeys},
		{"scram_server_key", true, nil, noKeys},
		{"ssl", true, nil, "write sslmode instead"},
		{"sslcrl", verified, nil, noRevocation},
		{"sslcrldir", verified, nil, noRevocation},
		{"sslkeylogfile", true, nil, "Narugn never writes TLS keys to a file"},
	} {
		if value := strings.ToLower(k[rule.keyword]); rule.applies && value != "" && !slices.Contains(rule.harmless, value) {
			return refusal(rule.keyword, rule.why)
		}
	}
	return nil
}

// refusal never quotes the value, which may be a secret.
func refusal(keyword, why string) error {
	if variable := variables[keyword]; variable != "" {
		keyword += " (or " + variable + ")"
	}
	return fmt.Errorf("the connection's %s cannot be used as given: %s", keyword, why)
}

// applySettings puts each setting's name in lower case. Two spellings of one name would
// reach the server in any order, and so could undo a setting that Narugn depends on.
func (k keywords) applySettings(config *pgx.ConnConfig) {
	settings := map[string]string{}
	defaults := map[string]string{
		"application_name": k["fallback_application_name"], "datestyle": os.Getenv("PGDATESTYLE"), "geqo": os.Getenv("PGGEQO"),
	}
	for name, value := range defaults {
		if value != "" && !strings.EqualFold(value, "default") {
			settings[name] = value
		}
	}
	// In reverse order, so that the string's TimeZone comes after the timezone that the driver made of PGTZ.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(config.RuntimeParams))) {
		settings[strings.ToLower(name)] = config.RuntimeParams[name]
	}
	settings["client_encoding"] = "UTF8" // the only one that the driver can read
	config.RuntimeParams = settings
}

func (k keywords) applyTLSVersions(config *pgx.ConnConfig) error {
	versions := map[string]uint16{
		"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	}
	const known = "give TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3"
	least, ok := versions[strings.ToLower(k["ssl_min_protocol_version"])]
	if !ok {
		return refusal("ssl_min_protocol_version", known)
	}
	most, ok := versions[strings.ToLower(k["ssl_max_protocol_version"])]
	if !ok {
		return refusal("ssl_max_protocol_version", known)
	}
	if most != 0 && most < cmp.Or(least, tls.VersionTLS12) {
		return refusal("ssl_max_protocol_version", "it is below ssl_min_protocol_version, which is TLSv1.2 by default")
	}
	for _, way := range ways(config) {
		if way.TLSConfig != nil {
			way.TLSConfig.MinVersion, way.TLSConfig.MaxVersion = least, most
		}
	}
	return nil
}
