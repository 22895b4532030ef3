package jobs

// Span cuts the integers from Lo to Hi, both included, into segments of Size that are numbered from 1.
type Span struct {
	Lo, Hi, Size int64
}

// Bounds returns the first and last integer of a segment, which must exist.
// The arithmetic is unsigned because Hi-Lo can be twice what an int64 holds.
func (s Span) Bounds(segment int64) (lo, hi int64) {
	lo = int64(uint64(s.Lo) + uint64(segment-1)*uint64(s.Size))
	if uint64(s.Hi)-uint64(lo) < uint64(s.Size) {
		return lo, s.Hi
	}
	return lo, lo + (s.Size - 1)
}
