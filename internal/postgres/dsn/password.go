package dsn

import (
	"errors"
	"net/url"
	"regexp"
)

var (
	passwordKey   = regexp.MustCompile(`(?i)(^|[\s?&'"])(ssl)?password\s*=`)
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

// SplitPassword takes the password out of a connection string, so that the rest can be shown or be a program's argument.
func SplitPassword(connString string) (bare, password string, err error) {
	config, err := Parse(connString)
	if err != nil {
		return "", "", err
	}
	bare = passwordPlaces.ReplaceAllString(connString, "$1$2$3$4")
	if passwordKey.MatchString(bare) {
		return "", "", errors.New("the connection string has a password that psql can take only as an argument, such as sslpassword: put it in a service file")
	}
	return bare, config.Password, nil
}
