package sqlapi

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/narugn/narugn/internal/caller"
)

// sessionSettings are those that came with a session's last request, as it wrote them and as they were read.
type sessionSettings struct {
	values, forwarded json.RawMessage

	intervalStyle string
	caller        caller.Caller
	refusal       error
}

// readSettings takes the values of [caller.Names] and the forwarded settings. Most requests repeat those of the one before.
func (s *session) readSettings(values, forwarded json.RawMessage) error {
	if known := &s.settings; known.values != nil && known.refusal == nil && bytes.Equal(values, known.values) && bytes.Equal(forwarded, known.forwarded) {
		return nil
	}
	var texts []string
	var more map[string]string
	if json.Unmarshal(values, &texts) != nil || len(texts) != len(caller.Names) || forwarded != nil && json.Unmarshal(forwarded, &more) != nil {
		return errMalformed()
	}
	byName := make(map[string]caller.Value, len(texts)+len(more))
	for i, name := range caller.Names {
		byName[name] = caller.Value{Text: texts[i]}
	}
	for name, text := range more {
		byName[strings.ToLower(name)] = caller.Value{Text: text}
	}
	s.settings = sessionSettings{values: values, forwarded: forwarded, intervalStyle: byName["intervalstyle"].Text}
	s.settings.caller, s.settings.refusal = caller.New(s.Identity, byName)
	return nil
}
