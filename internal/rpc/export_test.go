package rpc

import "testing"

// LimitUnread puts another limit in the place of MaxUnreadBytes, and checks that all room is given back.
func LimitUnread(t *testing.T, bytes int64) {
	unreadRoom.Store(bytes)
	t.Cleanup(func() {
		if left := unreadRoom.Swap(MaxUnreadBytes); left != bytes {
			t.Errorf("%d bytes of unread rows are still counted", bytes-left)
		}
	})
}

// MaxWork is for the test of admission.
const MaxWork = maxWork
