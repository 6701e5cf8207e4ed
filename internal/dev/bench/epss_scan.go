package main

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vdbkit/vdbkit/internal/dev/corpus"
	"github.com/vdbkit/vdbkit/summarizer/catalog"
)

// A full scan is the right plan below either of these: the window is most of a short history, and a small
// table costs less than an index lookup in each of 365 partitions.
const (
	minEPSSDayCount = 14
	minEPSSRowCount = 1_000_000
)

// planNode is a node of EXPLAIN (ANALYZE, FORMAT JSON). Row counts are means over Loops.
type planNode struct {
	Relation     string     `json:"Relation Name"`
	Loops        float64    `json:"Actual Loops"`
	ReturnedRows float64    `json:"Actual Rows"`
	FilteredRows float64    `json:"Rows Removed by Filter"`
	Children     []planNode `json:"Plans"`
}

// countRowsRead returns the rows that the plan read from table and its partitions.
func (n planNode) countRowsRead(table string) (rowCount float64) {
	if strings.HasPrefix(n.Relation, table) {
		rowCount = (n.ReturnedRows + n.FilteredRows) * n.Loops
	}
	for _, child := range n.Children {
		rowCount += child.countRowsRead(table)
	}
	return rowCount
}

// checkEPSSRowsRead fails if the source of EpssScore, or epss_count, reads the whole table. The
// primary-keys layout is exempt: it has no index that finds a day.
func (b *bench) checkEPSSRowsRead(ctx context.Context, pool *pgxpool.Pool, layout corpus.Layout) error {
	builtIn, err := catalog.ReadBuiltIn()
	if err != nil {
		return err
	}
	var tableRowCount float64
	if err := pool.QueryRow(ctx, `SELECT count(*) FROM "EpssScore"`).Scan(&tableRowCount); err != nil {
		return err
	}
	isLarge := b.Int("epss-days") >= minEPSSDayCount && tableRowCount >= minEPSSRowCount
	for name, statement := range map[string]catalog.Statement{
		"the source": builtIn.BuildSourceStatement(asOf, builtIn.FindSource("EpssScore")),
		"epss_count": builtIn.BuildStatement(asOf, builtIn.Find("epss_count")),
	} {
		rowCount, err := countEPSSRowsRead(ctx, pool, statement)
		if err != nil {
			return err
		}
		fmt.Printf("%s reads %.0f%% of EpssScore\n", name, 100*rowCount/tableRowCount)
		if rowCount > 0.9*tableRowCount && isLarge && layout != corpus.PrimaryKeys {
			return fmt.Errorf("%s scans all of EpssScore on the %s layout", name, layout)
		}
	}
	return nil
}

// countEPSSRowsRead returns the rows of EpssScore that statement and its computed parameters read.
func countEPSSRowsRead(ctx context.Context, pool *pgxpool.Pool, statement catalog.Statement) (rowCount float64, err error) {
	evaluate := func(statement catalog.Statement) (map[string]catalog.Value, error) {
		explained, err := queryRow(ctx, pool, "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ", statement)
		if err != nil {
			return nil, err
		}
		var output [1]struct{ Plan planNode }
		if err := json.Unmarshal(explained["QUERY PLAN"].Text, &output); err != nil {
			return nil, err
		}
		rowCount += output[0].Plan.countRowsRead("EpssScore")
		return queryRow(ctx, pool, "", statement)
	}
	bound, err := statement.Bind(evaluate)
	if err != nil {
		return 0, err
	}
	_, err = evaluate(bound)
	return rowCount, err
}

// queryRow executes prefix and statement under the statement's settings, and returns the first row.
func queryRow(ctx context.Context, pool *pgxpool.Pool, prefix string, statement catalog.Statement) (map[string]catalog.Value, error) {
	row := map[string]catalog.Value{}
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		for name, value := range statement.Settings {
			if _, err := tx.Exec(ctx, "SELECT set_config($1, $2, true)", name, value); err != nil {
				return err
			}
		}
		result := tx.Conn().PgConn().ExecParams(ctx, prefix+statement.SQL, statement.ListValues(), statement.ListOIDs(), nil, nil).Read()
		for i, field := range result.FieldDescriptions {
			row[field.Name] = catalog.Value{OID: field.DataTypeOID, Text: result.Rows[0][i]}
		}
		return result.Err
	})
	return row, err
}
