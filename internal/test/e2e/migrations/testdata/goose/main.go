// Command goose runs the real goose, with its lock, for the tests beside this folder. It is a module of its own,
// so that goose's requirements are not Narugn's.
//
//	goose URL DIR VERSION
//
// It applies the migrations up to the version, and prints how many there were.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strconv"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

func main() {
	db := must(sql.Open("pgx", os.Args[1]))
	locker := must(lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 60)))
	provider := must(goose.NewProvider(goose.DialectPostgres, db, os.DirFS(os.Args[2]), goose.WithSessionLocker(locker)))
	fmt.Println(len(must(provider.UpTo(context.Background(), must(strconv.ParseInt(os.Args[3], 10, 64))))))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
