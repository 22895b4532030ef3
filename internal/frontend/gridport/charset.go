package gridport

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	"golang.org/x/text/encoding/charmap"

	"github.com/narugn/narugn/grid"
)

// charset is a client's encoding, by PostgreSQL's name for it. The databases
// always speak UTF8 to the port, which converts on the way in and out.
type charset string

// charmaps holds the encodings of one byte a character. For the others, the
// tables that Go has are not PostgreSQL's, and would change some characters.
var charmaps = map[charset]*charmap.Charmap{
	"LATIN1": charmap.ISO8859_1, "LATIN2": charmap.ISO8859_2, "LATIN3": charmap.ISO8859_3, "LATIN4": charmap.ISO8859_4,
	"LATIN5": charmap.ISO8859_9, "LATIN6": charmap.ISO8859_10, "LATIN7": charmap.ISO8859_13, "LATIN8": charmap.ISO8859_14,
	"LATIN9": charmap.ISO8859_15, "LATIN10": charmap.ISO8859_16,
	"ISO_8859_5": charmap.ISO8859_5, "ISO_8859_6": charmap.ISO8859_6, "ISO_8859_7": charmap.ISO8859_7, "ISO_8859_8": charmap.ISO8859_8,
	"WIN1250": charmap.Windows1250, "WIN1251": charmap.Windows1251, "WIN1252": charmap.Windows1252, "WIN1253": charmap.Windows1253,
	"WIN1254": charmap.Windows1254, "WIN1255": charmap.Windows1255, "WIN1256": charmap.Windows1256, "WIN1257": charmap.Windows1257,
	"WIN1258": charmap.Windows1258, "WIN866": charmap.CodePage866, "WIN874": charmap.Windows874, "KOI8R": charmap.KOI8R,
}

// converts is false for the encodings to which PostgreSQL sends UTF8 as it is.
func (c charset) converts() bool { return charmaps[c] != nil }

func (c charset) check() error {
	if c.converts() || slices.Contains([]charset{"UTF8", "UNICODE", "SQL_ASCII"}, c) {
		return nil
	}
	return unsupported("the client encoding "+string(c), "Use UTF8, for instance with PGCLIENTENCODING=UTF8.")
}

// appendDecoded appends a client's text as UTF8.
func (c charset) appendDecoded(out, text []byte) ([]byte, error) {
	table := charmaps[c]
	for _, b := range text {
		r := table.DecodeByte(b)
		if r == utf8.RuneError {
			return nil, grid.Faultf(pgerrcode.UntranslatableCharacter, "byte 0x%02x in encoding %q has no equivalent in encoding \"UTF8\"", b, c)
		}
		out = utf8.AppendRune(out, r)
	}
	return out, nil
}

// appendEncoded appends UTF8 text as the client reads it.
func (c charset) appendEncoded(out, text []byte) ([]byte, error) {
	table := charmaps[c]
	for _, r := range string(text) {
		b, ok := table.EncodeRune(r)
		if !ok {
			return nil, grid.Faultf(pgerrcode.UntranslatableCharacter, "character %U has no equivalent in encoding %q", r, c).
				WithHint("Use the client encoding UTF8.")
		}
		out = append(out, b)
	}
	return out, nil
}

// sql returns a client's statements as UTF8.
func (c charset) sql(text string) (string, error) {
	if !c.converts() {
		return text, nil
	}
	decoded, err := c.appendDecoded(nil, []byte(text))
	return string(decoded), err
}

// label encodes a name or a message, which is still of use with ? for a character that the client lacks.
func (c charset) label(text string) string {
	var out strings.Builder
	for _, r := range text {
		b, ok := charmaps[c].EncodeRune(r)
		if !ok {
			b = '?'
		}
		out.WriteByte(b)
	}
	return out.String()
}
