package listener

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
)

// Response turns an error into the message that tells a client of it. A
// grid.Fault or a pgconn.PgError keeps its SQLSTATE, detail and hint.
func Response(severity string, err error) *pgproto3.ErrorResponse {
	response := &pgproto3.ErrorResponse{Message: err.Error()}
	if f, ok := errors.AsType[*grid.Fault](err); ok {
		response = &pgproto3.ErrorResponse{
			Code: f.GetCode(), Message: f.GetMessage(), Detail: f.GetDetail(), Hint: f.GetHint(), Position: f.GetPosition(), Where: f.GetContext(),
			SchemaName: f.GetSchema(), TableName: f.GetTable(), ColumnName: f.GetColumn(), ConstraintName: f.GetConstraint(), DataTypeName: f.GetDataType(),
		}
	} else if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		response = &pgproto3.ErrorResponse{Code: e.Code, Message: e.Message, Detail: e.Detail, Hint: e.Hint, Position: e.Position, Where: e.Where, Routine: e.Routine}
	} else if e, ok := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); ok {
		response.Code = pgerrcode.ProgramLimitExceeded
		response.Message = fmt.Sprintf("a message of %d bytes passes the limit of %d", e.ActualBodyLen, e.MaxExpectedBodyLen)
		response.Hint = "Send large values in parts."
	}
	response.Code = cmp.Or(response.Code, pgerrcode.InternalError)
	response.Severity, response.SeverityUnlocalized = severity, severity
	return response
}

// Receive returns the client's next message, which is valid until the next
// call. A malformed message is an error with the SQLSTATE of a protocol violation.
func (c *Conn) Receive() (pgproto3.FrontendMessage, error) {
	message, err := c.Backend.Receive()
	if _, tooLong := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); err == nil || tooLong || clientIsGone(err) {
		return message, err
	}
	return nil, violation("malformed message: %v", err)
}

func refusal(code, hint, format string, args ...any) error {
	return grid.Faultf(code, format, args...).WithHint("%s", hint)
}

func violation(format string, args ...any) error {
	return refusal(pgerrcode.ProtocolViolation, "This port speaks version 3 of the PostgreSQL protocol.", format, args...)
}

// WrongPassword is the one answer to a wrong password and to an unknown role.
func WrongPassword(user string) error {
	return refusal(pgerrcode.InvalidPassword, "", "password authentication failed for user %q", user)
}

func clientIsGone(err error) bool {
	_, broken := errors.AsType[*net.OpError](err)
	return broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// sendFatal tells the client why its connection ends, if it still listens.
func sendFatal(socket net.Conn, cause error) {
	if message, err := Response("FATAL", cause).Encode(nil); err == nil {
		_ = socket.SetWriteDeadline(time.Now().Add(farewellTimeout))
		_, _ = socket.Write(message)
	}
}
