package backoff

// Wake tells a loop that it has work, through a channel with room for one. It never blocks.
func Wake(due chan<- struct{}) {
	select {
	case due <- struct{}{}:
	default:
	}
}
