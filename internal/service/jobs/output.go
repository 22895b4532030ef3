package jobs

import (
	"context"
	"errors"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/postgres"
)

// A long output is never in memory whole. It goes from the task to a buffer, from there to
// the job's home in parts, and from the home's buffer into the statement that saves it.

// outputSink keeps the value of a statement that returns one.
type outputSink struct {
	postgres.Last
	long *spill.Buffer
}

func (s *outputSink) WideRow(_ int, body io.Reader) error {
	const countAndLength = 6
	if _, err := io.CopyN(io.Discard, body, countAndLength); err != nil {
		return err
	}
	s.long = &spill.Buffer{}
	_, err := io.Copy(s.long, body)
	return err
}

func (s *outputSink) text() spill.Text { return spill.Text{Short: string(s.Value), Long: s.long} }

func isUTF8(text spill.Text) bool {
	if text.Long == nil {
		return utf8.ValidString(text.Short)
	}
	_, err := io.Copy(io.Discard, transform.NewReader(text.Long.Reader(), encoding.UTF8Validator))
	return !errors.Is(err, encoding.ErrInvalidUTF8) // any other error comes again when the text is sent
}

// outputPart is the next bytes of a segment's long output.
type outputPart struct {
	Segment int64
	Data    []byte
}

// sendingOutputs has a report's long outputs go ahead of it.
func sendingOutputs(tell func(*leaseReport) error) func(*leaseReport) error {
	return func(report *leaseReport) error {
		for _, outcome := range report.Outcomes {
			if outcome.Long == nil {
				continue
			}
			defer outcome.Long.Close()
			for data := make([]byte, spill.BlockBytes); outcome.Long.Len() > 0; {
				n, err := outcome.Long.Read(data)
				if err == nil {
					err = tell(&leaseReport{Part: &outputPart{outcome.Segment, data[:n]}})
				}
				if err != nil {
					return err
				}
			}
		}
		return tell(report)
	}
}

// receivingOutputs puts the parts together, and hands each report to take with its long outputs.
func receivingOutputs(take func(int, *leaseReport) error) func(int, *leaseReport) error {
	var outputs map[int64]*spill.Buffer
	return func(cell int, report *leaseReport) error {
		if part := report.Part; part != nil {
			if outputs == nil {
				outputs = map[int64]*spill.Buffer{}
			}
			if outputs[part.Segment] == nil {
				outputs[part.Segment] = &spill.Buffer{}
			}
			_, err := outputs[part.Segment].Write(part.Data)
			return err
		}
		for _, outcome := range report.Outcomes {
			outcome.Long = outputs[outcome.Segment]
		}
		outputs = nil
		return take(cell, report)
	}
}

func (o *segmentOutcome) size() int { return spill.Text{Short: o.Output, Long: o.Long}.Size() }

func (r Result) size() int { return spill.Text{Short: r.Output, Long: r.Long}.Size() }

// insertLong saves the results that have a long output, except those of stale jobs.
func insertLong(ctx context.Context, conn *pgx.Conn, changes []*Change, stale map[uuid.UUID]bool) error {
	for _, change := range changes {
		for _, r := range change.Results {
			if r.Long == nil || stale[change.ID] {
				continue
			}
			insert := postgres.Text(`INSERT INTO narugn.job_result (output, job, segment, x, y, attempts, last_error) VALUES ($1, $2, $3, $4, $5, $6, nullif($7, ''))`,
				"", change.ID.String(), strconv.FormatInt(r.Segment, 10), strconv.Itoa(int(r.Cell.X)), strconv.Itoa(int(r.Cell.Y)), strconv.Itoa(r.Attempts), r.LastError)
			insert.Stored = map[int]*io.SectionReader{0: r.Long.Reader()}
			if err := postgres.Exchange(ctx, conn, insert, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// freeOutputs frees the long outputs of changes that have been saved. The garbage collector frees those that never are.
func freeOutputs(changes []*Change) {
	for _, change := range changes {
		for _, r := range change.Results {
			r.Long.Close()
		}
	}
}
