import java.sql.*;

/** Rolls one write back and commits another, with the driver's default settings. The statement takes the amount to add. */
public class Client {
    public static void main(String[] args) throws SQLException {
        try (Connection conn = DriverManager.getConnection(args[0], "postgres", System.getenv("PGPASSWORD"))) {
            for (int i = 2; i < args.length; i++) {
                conn.createStatement().execute(args[i]);
            }
            PreparedStatement add = conn.prepareStatement(args[1]);
            conn.setAutoCommit(false);
            run(add, 100);
            conn.rollback();
            run(add, 2);
            Savepoint point = conn.setSavepoint();
            run(add, 100);
            conn.rollback(point);
            conn.commit();
            conn.setAutoCommit(true);
            run(add, -1);
        }
    }

    static void run(PreparedStatement add, int amount) throws SQLException {
        add.setInt(1, amount);
        add.execute();
    }
}
