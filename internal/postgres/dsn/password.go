package dsn

import (
	"errors"
	"net/url"
	"os"
	"regexp"
)

var (
	passwordKey   = regexp.MustCompile(`(?i)(^|[\s?&'"])((ssl)?password|oauth_client_secret|scram_(client|server)_key)\s*=`)
	passwordInURL = regexp.MustCompile(`://[^/?]*:.*@`)
)

// HoldsPassword reports whether text looks like a connection string with a password, well formed or not.
func HoldsPassword(text string) bool {
	unescaped, _ := url.QueryUnescape(text) // what cannot be unescaped is checked as it is
	return passwordKey.MatchString(text) || passwordKey.MatchString(unescaped) || passwordInURL.MatchString(text)
}

// passwordPlaces matches a password after a URL's user, in a URL's query, or after its keyword.
// The groups are what must stay.
var passwordPlaces = regexp.MustCompile(`^(\w+://[^:@/]*):[^@/]*(@)|([?&])password=[^&]*&?|(^|\s)password\s*=\s*(?:'(?:\\.|[^'\\])*'|(?:\\.|\S)*)`)

// SplitPassword takes the password out of a connection string, so that the rest can be shown or be
// the argument of a program such as psql. The password is what that program needs in PGPASSWORD.
// The other keywords are left for libpq to judge, since it can do more than [Parse].
func SplitPassword(connString string) (bare, password string, err error) {
	if !wellFormed(connString) {
		return "", "", ErrMalformed
	}
	bare = passwordPlaces.ReplaceAllString(connString, "$1$2$3$4")
	if passwordKey.MatchString(bare) {
		return "", "", errors.New("the connection string has a password that psql can take only as an argument, such as sslpassword: put it in a service file")
	}
	if bare == connString {
		return bare, os.Getenv("PGPASSWORD"), nil
	}
	config, err := parseByDriver(connString)
	if err != nil {
		return "", "", err
	}
	return bare, config.Password, nil
}
