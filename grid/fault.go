package grid

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/narugn/narugn/grid/wire"
)

// Fault is an error as a PostgreSQL client sees it: a SQLSTATE, a message, a detail and a hint.
type Fault = wire.Fault

// The SQLSTATEs of Narugn's own errors.
const (
	CodeUnreachable       = "08001"
	CodeRefused           = "08004"
	CodeUnknown           = "08007"
	CodeProtocol          = "08P01"
	CodeUnsupported       = "0A000"
	CodeBadParameter      = "22023"
	CodeRolledBack        = "40000"
	CodeInDoubt           = "40003"
	CodeForbidden         = "42501"
	CodeSyntax            = "42601"
	CodeUndefined         = "42704"
	CodeDuplicate         = "42710"
	CodeColumnsDiffer     = "42804"
	CodeUndefinedFunction = "42883"
	CodeLimit             = "54000"
	CodeNotReady          = "55000"
	CodeInUse             = "55006"
	CodeLockTimeout       = "55P03"
	CodeCancelled         = "57014"
	CodeInternal          = "XX000"
)

// Faultf makes a Fault.
func Faultf(code, format string, args ...any) *Fault {
	return &Fault{Code: code, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")}
}

// AsFault returns the Fault inside err, or describes err as one.
func AsFault(err error) *Fault {
	if fault, ok := errors.AsType[*Fault](err); ok {
		return fault
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return Faultf(CodeCancelled, "the work was cancelled")
	}
	return Faultf(CodeInternal, "%v", err)
}
