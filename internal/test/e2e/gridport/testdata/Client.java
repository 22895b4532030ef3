import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Uses the grid port with the JDBC driver's default settings. */
public class Client {
    public static void main(String[] args) throws SQLException {
        try (Connection conn = DriverManager.getConnection(args[0], args[1], System.getenv("PGPASSWORD"))) {
            prepared(conn);
            metadata(conn);
            summary(conn);
            conn.setAutoCommit(false);
            portions(conn);
            try {
                conn.createStatement().executeUpdate("DELETE FROM orders");
            } catch (SQLException refused) {
                System.out.println(refused.getSQLState());
                conn.rollback();
            }
            System.out.println("valid: " + conn.isValid(60));
        }
    }

    /** From the fifth run the driver names the statement and asks for binary. */
    static void prepared(Connection conn) throws SQLException {
        PreparedStatement query = conn.prepareStatement("SELECT _cell AS c, id, total, feeling FROM orders WHERE id < ? AND total > ?");
        Set<String> answers = new HashSet<>();
        int runs = 8;
        for (int run = 0; run < runs; run++) {
            query.setInt(1, 3);
            query.setBigDecimal(2, new BigDecimal("100"));
            List<String> rows = new ArrayList<>();
            for (ResultSet row = query.executeQuery(); row.next(); ) {
                rows.add(row.getString("c") + " " + row.getInt("id") + " " + row.getBigDecimal("total") + " " + row.getString("feeling"));
            }
            Collections.sort(rows);
            answers.add(rows.toString());
        }
        System.out.println(runs + " runs: " + String.join(" or ", answers));

        ResultSetMetaData columns = query.getMetaData();
        List<String> described = new ArrayList<>();
        for (int i = 1; i <= columns.getColumnCount(); i++) {
            described.add(columns.getColumnName(i) + " " + columns.getColumnTypeName(i));
        }
        System.out.println(String.join(", ", described));
    }

    static void summary(Connection conn) throws SQLException {
        ResultSet row = conn.createStatement().executeQuery("SELECT count(*), sum(total), max(feeling) FROM orders");
        row.next();
        System.out.println("in all: " + row.getLong(1) + " " + row.getBigDecimal(2) + " " + row.getString(3));
    }

    static void metadata(Connection conn) throws SQLException {
        List<String> names = new ArrayList<>();
        for (ResultSet row = conn.getMetaData().getColumns(null, "public", "orders", "%"); row.next(); ) {
            names.add(row.getString("COLUMN_NAME"));
        }
        ResultSet key = conn.getMetaData().getPrimaryKeys(null, "public", "orders");
        key.next();
        System.out.println("columns: " + names + " key: " + key.getString("COLUMN_NAME"));
    }

    static void portions(Connection conn) throws SQLException {
        Statement query = conn.createStatement();
        query.setFetchSize(700);
        Set<String> seen = new HashSet<>();
        for (ResultSet row = query.executeQuery("SELECT _cell, g FROM one, generate_series(1, 3000) g"); row.next(); ) {
            seen.add(row.getString(1) + row.getInt(2));
        }
        System.out.println("in portions: " + seen.size() + " rows");
        conn.commit();
    }
}
