package main

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
)

const seededShops = 100_000

type shop struct {
	ID   int64  `json:"id"`
	Name string `binding:"required,max=200" json:"name"`
}

// store is the shops table. It counts its queries, to show how few get through.
type store struct {
	db      *sql.DB
	dialect dialect
	queries atomic.Int64
}

// sql counts a query and gives it the database's placeholders.
func (s *store) sql(query string) string {
	s.queries.Add(1)
	for i := 1; s.dialect.numbered && strings.Contains(query, "?"); i++ {
		query = strings.Replace(query, "?", "$"+strconv.Itoa(i), 1)
	}
	return query
}

// seed fills the table only if it is empty.
func (s *store) seed(ctx context.Context) error {
	if _, err := s.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS shops (id "+s.dialect.serial+", name VARCHAR(200) NOT NULL)"); err != nil {
		return err
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	var filled bool
	if err := tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM shops)").Scan(&filled); err != nil || filled {
		return err
	}
	var rows []string
	for id := 1; id <= seededShops; id++ {
		if rows = append(rows, fmt.Sprintf("('Shop %d')", id)); len(rows) == 1000 {
			if _, err := tx.ExecContext(ctx, "INSERT INTO shops (name) VALUES "+strings.Join(rows, ",")); err != nil {
				return err
			}
			rows = rows[:0]
		}
	}
	return tx.Commit()
}

func (s *store) get(ctx context.Context, id int64) (shop, error) {
	found := shop{ID: id}
	err := s.db.QueryRowContext(ctx, s.sql("SELECT name FROM shops WHERE id = ?"), id).Scan(&found.Name)
	return found, err
}

// buildIDCondition returns the SQL condition that selects ids, which must be valid, and its arguments.
func buildIDCondition(ids []string) (condition string, args []any) {
	for _, id := range ids {
		number, _ := strconv.ParseInt(id, 10, 64)
		args = append(args, number)
	}
	return "id IN (?" + strings.Repeat(",?", len(ids)-1) + ")", args
}

func (s *store) deleteMany(ctx context.Context, ids []string) error {
	condition, args := buildIDCondition(ids)
	_, err := s.db.ExecContext(ctx, s.sql("DELETE FROM shops WHERE "+condition), args...)
	return err
}

func (s *store) getMany(ctx context.Context, ids []string) (map[string]shop, error) {
	condition, args := buildIDCondition(ids)
	rows, err := s.db.QueryContext(ctx, s.sql("SELECT id, name FROM shops WHERE "+condition), args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	found := make(map[string]shop)
	for rows.Next() {
		var row shop
		if err := rows.Scan(&row.ID, &row.Name); err != nil {
			return nil, err
		}
		found[strconv.FormatInt(row.ID, 10)] = row
	}
	return found, rows.Err()
}

func (s *store) create(ctx context.Context, row *shop) error {
	const insert = "INSERT INTO shops (name) VALUES (?)"
	if s.dialect.numbered {
		return s.db.QueryRowContext(ctx, s.sql(insert+" RETURNING id"), row.Name).Scan(&row.ID)
	}
	result, err := s.db.ExecContext(ctx, s.sql(insert), row.Name)
	if err == nil {
		row.ID, err = result.LastInsertId()
	}
	return err
}

func (s *store) put(ctx context.Context, row shop) error {
	_, err := s.db.ExecContext(ctx, s.sql("INSERT INTO shops (id, name) VALUES (?, ?) "+s.dialect.onConflict+" name = ?"), row.ID, row.Name, row.Name)
	if err == nil && s.dialect.afterPut != "" {
		_, err = s.db.ExecContext(ctx, s.sql(s.dialect.afterPut), row.ID)
	}
	return err
}

func (s *store) delete(ctx context.Context, id int64) error {
	result, err := s.db.ExecContext(ctx, s.sql("DELETE FROM shops WHERE id = ?"), id)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return sql.ErrNoRows
}
