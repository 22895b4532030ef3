package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// An order names its folder by a hash, so that the folder travels to each process once, and not to each cell.
var (
	folders, _ = lru.New[string, *folder.Folder](2) // fails only for a size below one
	fetches    singleflight.Group
)

func hashOf(encoded []byte) string { return fmt.Sprintf("%x", sha256.Sum256(encoded)) }

func (s *Service) fetchFolder(ctx context.Context, o order) (*folder.Folder, error) {
	if f, found := folders.Get(o.Folder); found {
		return f, nil
	}
	f, err, _ := fetches.Do(o.Folder, func() (any, error) {
		f := &folder.Folder{}
		encoded, err := ask(ctx, s.Node, o.Leader, folderOp, o.Folder)
		if err == nil {
			err = json.Unmarshal(encoded, f)
		}
		if err == nil {
			folders.Add(o.Folder, f)
		}
		return f, err
	})
	return f.(*folder.Folder), err
}

func (l *leader) folder(_ context.Context, hash string) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if encoded := l.stored.Folders[hash]; encoded != nil {
		return encoded, nil
	}
	return nil, postgres.NotRun("its rollout has ended")
}

// checkFolder refuses what no folder that has been read is.
func checkFolder(f *folder.Folder) error {
	if f == nil || len(f.Migrations) == 0 || f.Ledger == "" {
		return grid.Faultf(grid.CodeBadParameter, "the request has no migrations").WithHint("Use \"narugn migrate\", which reads them from a folder.")
	}
	return nil
}
