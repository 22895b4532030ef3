package grid

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid/wire"
)

// inWorld runs a test on a settled rectangle whose cells all have the handler, under the kind "work".
func inWorld(t *testing.T, width, height int32, work Handler, test func(t *testing.T, w *world, corner *process)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(rectangle(width, height), func(p *process) { p.Handle("work", work) })
		w.run()
		defer w.close()
		test(t, w, w.process(Coord{1, 1}))
	})
}

func tellPath(ctx context.Context, task *Task) error {
	var path []Coord
	for _, step := range task.Walked {
		path = append(path, At(step))
	}
	return task.Emit(ctx, Chunk{Data: []byte(List(path)), Rows: 1})
}

func askAll(from *process) map[Coord]Answer {
	answers := map[Coord]Answer{}
	for _, a := range from.Ask(context.Background(), Spec{Kind: "work", Cells: from.Map().Places()}) {
		answers[a.At] = a
	}
	return answers
}

func TestACallCostsTwoMessagesACell(t *testing.T) {
	var frames atomic.Int64
	inWorld(t, 6, 5, tellPath, func(t *testing.T, w *world, corner *process) {
		synctest.Wait()
		w.onMessage = func(_, _ *process, batch *wire.Batch) { frames.Add(int64(len(batch.GetFrames()))) }
		began := time.Now()
		answers := askAll(corner)
		require.Equal(t, "(1,1), (2,1), (3,1), (3,2)", string(answers[Coord{3, 2}].Data))
		require.EqualValues(t, 2*29, frames.Load())
		require.Equal(t, 2*9*w.delay(), time.Since(began), "there and back to the far corner")
	})
}

func TestACallGoesAroundARelayThatDiesUnnoticed(t *testing.T) {
	inWorld(t, 3, 3, tellPath, func(t *testing.T, w *world, corner *process) {
		dead := Coord{2, 1}
		w.crash(dead, true)
		began := time.Now()
		for at, a := range askAll(corner) {
			require.Equal(t, at != dead, a.Outcome == OK, "%v is %v", at, a.Outcome)
			require.NotContains(t, string(a.Data), dead.String())
		}
		require.Less(t, time.Since(began), DefaultDeadAfter)
	})
}

func TestAReaderThatStopsHoldsTheWorkBack(t *testing.T) {
	var emitted atomic.Int64
	flood := func(ctx context.Context, task *Task) error {
		for ctx.Err() == nil && task.Emit(ctx, Chunk{Data: make([]byte, 10_000), Rows: 1}) == nil {
			emitted.Add(10_000)
		}
		return ctx.Err()
	}
	inWorld(t, 4, 1, flood, func(t *testing.T, _ *world, corner *process) {
		call := corner.Start(Spec{Kind: "work", Cells: []Coord{{4, 1}}})
		defer call.Close()
		time.Sleep(time.Minute)
		require.Greater(t, emitted.Load(), int64(minWindow))
		require.Less(t, emitted.Load(), int64(4*maxWindow))
	})
}

func TestTheMapSaysWhyANeighbourIsRefused(t *testing.T) {
	inWorld(t, 3, 1, tellPath, func(t *testing.T, w *world, corner *process) {
		far := Coord{3, 1}
		w.crash(far, false)
		time.Sleep(time.Second)
		towards, _ := Coord{2, 1}.Towards(far)
		w.process(Coord{2, 1}).NoteRefusal(towards, "the secrets differ")
		time.Sleep(time.Second)
		require.ErrorContains(t, askAll(corner)[far].Fault, "cell (2,1) cannot link to it: the secrets differ")

		w.start(far)
		time.Sleep(time.Second)
		require.Empty(t, corner.Map().At(Coord{2, 1}).Refusals)
	})
}

// FuzzBatch sends a cell anything that decodes as a batch. It may drop the link, and must go on working.
func FuzzBatch(f *testing.F) {
	for _, batch := range []*wire.Batch{
		{Frames: []*wire.Frame{{Call: 1, Request: &wire.Request{Kind: "work", Walked: []*wire.Step{{}}, Stops: []*wire.Stop{{X: 1, Y: 1, Run: true, Below: 1}, {X: 2, Y: 1, Run: true}}}}}},
		{Frames: []*wire.Frame{{Call: 1, Parts: []*wire.Part{{Stop: 7, Outcome: 1}}}, {Call: 1, Credit: 9}, {Call: 1, Cancel: true}}},
		{Records: []*wire.Record{{Id: "other", X: 5, Links: 255}, {Id: "cell(2,1)", Removed: true}}},
	} {
		encoded, err := proto.Marshal(batch)
		require.NoError(f, err)
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		batch := &wire.Batch{}
		if proto.Unmarshal(encoded, batch) != nil {
			return
		}
		inWorld(t, 2, 1, tellPath, func(t *testing.T, w *world, corner *process) {
			w.mu.Lock()
			end := w.wires[hop{Coord{2, 1}, corner.at}]
			w.mu.Unlock()
			require.NoError(t, end.Send(batch))
			time.Sleep(time.Second)
			require.Equal(t, OK, corner.Ask(context.Background(), Spec{Kind: "work", Cells: []Coord{corner.at}})[0].Outcome)
		})
	})
}
