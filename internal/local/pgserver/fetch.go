package pgserver

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	// mirrorVariable names a URL that serves VERSION/ARCHIVE in place of the library's source.
	mirrorVariable = "NARUGN_PG_MIRROR"
	// cacheVariable names the folder that keeps downloads.
	cacheVariable = "NARUGN_PG_CACHE"

	newestMajor = 18
)

// releases are those whose checksums the library holds.
var releases = map[int]embeddedpostgres.PostgresVersion{
	15: embeddedpostgres.V15, 16: embeddedpostgres.V16, 17: embeddedpostgres.V17, 18: embeddedpostgres.V18,
}

// fetch takes an installation from the cache, after downloading it if need be.
func fetch(ctx context.Context, major int, progress func(string)) (Binaries, error) {
	release, ok := releases[cmp.Or(major, newestMajor)]
	if !ok {
		return Binaries{}, fmt.Errorf("no download of version %d is known", major)
	}
	cache, err := cacheDir()
	if err != nil {
		return Binaries{}, err
	}
	request := embeddedpostgres.BinaryRequest{Version: release, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH}
	provider := embeddedpostgres.DownloadProvider{CacheDir: cache, BaseURL: os.Getenv(mirrorVariable), Offline: true}
	installation, err := provider.Acquire(ctx, request)
	if err != nil {
		if progress != nil {
			progress(fmt.Sprintf("No PostgreSQL server is installed. Downloading %s into %s.", release, cache))
		}
		provider.Offline = false
		if installation, err = provider.Acquire(ctx, request); err != nil {
			return Binaries{}, err
		}
	}
	if err := installation.Release(); err != nil {
		return Binaries{}, err
	}
	if os.Geteuid() == 0 {
		if err := publish(cache, filepath.Dir(installation.Dir)); err != nil {
			return Binaries{}, err
		}
	}
	return inspect(ctx, filepath.Join(installation.Dir, "bin"), major)
}

// cacheDir keeps root's downloads out of its home, where the account that runs them cannot go.
func cacheDir() (string, error) {
	if dir := os.Getenv(cacheVariable); dir != "" {
		return dir, nil
	}
	if os.Geteuid() == 0 {
		return "/var/cache/narugn", nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "narugn"), err
}

// publish lets other accounts pass through the cache and run one download, which the library keeps private.
func publish(cache, download string) error {
	info, err := os.Stat(cache)
	if err != nil {
		return err
	}
	if err := os.Chmod(cache, info.Mode()|0o011); err != nil {
		return err
	}
	return filepath.Walk(download, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return err
		}
		readAndRun := info.Mode() & 0o500
		return os.Chmod(path, info.Mode()|readAndRun>>3|readAndRun>>6)
	})
}
