package corpus

import (
	"bufio"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Load fills the tables from a directory of TABLE.csv.gz files, each with a header of quoted column names.
func Load(ctx context.Context, pool *pgxpool.Pool, directory string) error {
	files, err := filepath.Glob(filepath.Join(directory, "*.csv.gz"))
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return fmt.Errorf("no .csv.gz files in %s", directory)
	}
	for _, file := range files {
		err := pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return loadFile(ctx, conn, file) })
		if err != nil {
			return fmt.Errorf("load %s: %w", file, err)
		}
	}
	return vacuumTables(ctx, pool)
}

func loadFile(ctx context.Context, conn *pgxpool.Conn, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	decompressed, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	rows := bufio.NewReader(decompressed)
	columns, err := rows.ReadString('\n')
	if err != nil {
		return err
	}
	table := strings.TrimSuffix(filepath.Base(path), ".csv.gz")
	_, err = conn.Conn().PgConn().CopyFrom(ctx, rows, fmt.Sprintf(`COPY %q (%s) FROM STDIN (FORMAT csv)`, table, columns))
	return err
}
