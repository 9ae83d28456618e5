package rowferry;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.sql.BatchUpdateException;
import java.sql.Connection;
import java.sql.DataTruncation;
import java.sql.DatabaseMetaData;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.sql.SQLWarning;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;

/** One connection. It answers each request with one frame, before which a fetch sends frames of rows. */
final class Session {
    private static final int CONNECT = 0;
    private static final int CALL = 1;
    private static final int EXECUTE = 2;
    private static final int QUERY = 3;
    private static final int DESCRIBE = 4;
    private static final int OPEN = 5;
    private static final int FETCH = 6;
    private static final int PREPARE = 7;
    private static final int INSERT = 8;
    private static final int CLOSE = 9;
    private static final int ADD = 10;

    private static final int FRAME_BYTES = 60 << 10;
    private static final int FETCH_BYTES = 4 << 20;
    /** Some drivers never say that there are no more. */
    private static final int MOST_RESULTS = 100_000;
    private static final String ROUTINE_FAILED = "38000";

    private final InputStream input;
    private final OutputStream output;
    private final Incoming request = new Incoming();
    private final Outgoing reply;
    private Connection connection;
    private volatile Statement statement;
    private volatile boolean isCancelled;
    private ResultSet result;
    private Column[] parameters;
    private int batchRows;

    Session(InputStream input, OutputStream output) {
        this.input = input;
        this.output = output;
        reply = new Outgoing(output);
    }

    void serve() {
        try {
            DataInputStream requests = new DataInputStream(input);
            while (request.receive(requests)) {
                try {
                    answer(request.tag());
                    reply.send(Outgoing.DONE);
                } catch (InvocationTargetException wrapped) {
                    fail(wrapped.getCause());
                } catch (Throwable failure) {
                    fail(failure);
                }
            }
        } catch (IOException gone) {
            // Rowferry wants no more.
        } finally {
            quietly(this::closeStatement);
            // Some drivers commit as they close.
            quietly(() -> connection.rollback());
            quietly(() -> connection.close());
            quietly(input);
            quietly(output);
        }
    }

    void cancel() {
        isCancelled = true;
        quietly(() -> statement.cancel());
    }

    private static void quietly(AutoCloseable action) {
        try {
            action.close();
        } catch (Throwable ignored) {
            // There is nothing to end, or the driver cannot.
        }
    }

    private void answer(int kind) throws Exception {
        if (kind != FETCH && kind != INSERT && kind != ADD) {
            closeStatement();
        }
        switch (kind) {
            case CONNECT:
                connect();
                break;
            case CALL:
                call();
                break;
            case EXECUTE:
                execute(request.text());
                break;
            case QUERY:
                query(request.number(), request.number(), request.text());
                break;
            case DESCRIBE:
                describe(request.text());
                break;
            case OPEN:
                start(connection.createStatement()).setFetchSize((int) request.number());
                result = statement.executeQuery(request.text());
                putColumns(result.getMetaData());
                break;
            case FETCH:
                fetch((int) request.number(), (int) request.number(), request.number() != 0, columns());
                break;
            case PREPARE:
                start(connection.prepareStatement(request.text()));
                parameters = columns();
                batchRows = 0;
                break;
            case ADD:
                add((PreparedStatement) statement);
                reply.number(0);
                break;
            case INSERT:
                add((PreparedStatement) statement);
                insert();
                break;
            case CLOSE:
                break;
            default:
                throw new IllegalArgumentException("an unknown request");
        }
    }

    private <T extends Statement> T start(T next) throws SQLException {
        statement = next;
        checkCancelled();
        return next;
    }

    private void checkCancelled() throws SQLException {
        if (isCancelled) {
            throw new SQLException("cancelled");
        }
    }

    private void closeStatement() throws SQLException {
        Statement last = statement;
        statement = null;
        result = null;
        if (last != null) {
            last.close();
        }
    }

    private void connect() throws Exception {
        String url = request.text();
        String driver = request.text();
        String closingUrl = request.text();
        if (closingUrl != null) {
            Drivers.CLOSING.add(closingUrl);
        }
        Properties properties = new Properties();
        while (request.hasMore()) {
            properties.setProperty(request.text(), request.text());
        }
        connection = Drivers.connect(url, driver, properties);
        if (!connection.getAutoCommit()) {
            connection.setAutoCommit(true);
        }
    }

    /** Calls a method of the connection or of its metadata, and answers with a table. */
    private void call() throws Exception {
        String name = request.text();
        List<String> texts = new ArrayList<>();
        while (request.hasMore()) {
            texts.add(request.text());
        }
        for (Class<?> owner : new Class<?>[] {Connection.class, DatabaseMetaData.class}) {
            for (Method method : owner.getMethods()) {
                if (method.getName().equals(name) && method.getParameterCount() == texts.size()) {
                    Object target = owner == Connection.class ? connection : connection.getMetaData();
                    putValue(method.invoke(target, arguments(method, texts)));
                    return;
                }
            }
        }
        throw new NoSuchMethodException(name);
    }

    private static Object[] arguments(Method method, List<String> texts) {
        Object[] arguments = texts.toArray();
        for (int position = 0; position < arguments.length; position++) {
            Class<?> type = method.getParameterTypes()[position];
            if (type == boolean.class) {
                arguments[position] = Boolean.valueOf(texts.get(position));
            } else if (type == int.class) {
                arguments[position] = Integer.valueOf(texts.get(position));
            }
        }
        return arguments;
    }

    private void putValue(Object value) throws SQLException {
        if (value instanceof ResultSet) {
            try (ResultSet rows = (ResultSet) value) {
                putTable(rows, 0, Long.MAX_VALUE);
            }
        } else {
            reply.number(1);
            reply.text(value == null ? null : value.toString());
        }
    }

    /** Starts a statement, which is a prepared one if the request has values for it. */
    private boolean bind(String sql) throws SQLException {
        if (!request.hasMore()) {
            start(connection.createStatement());
            return false;
        }
        PreparedStatement prepared = start(connection.prepareStatement(sql));
        for (int position = 1; request.hasMore(); position++) {
            new Column(position).set(prepared, request);
        }
        return true;
    }

    /** Answers with the number of changed rows. A later statement of several fails only when its result is asked for. */
    private void execute(String sql) throws SQLException {
        boolean hasRows = bind(sql) ? ((PreparedStatement) statement).execute() : statement.execute(sql);
        refuseTruncation();
        long total = 0;
        for (int results = 0; results < MOST_RESULTS; results++) {
            int count = hasRows ? 0 : statement.getUpdateCount();
            if (count < 0) {
                break;
            }
            total += count;
            try {
                hasRows = statement.getMoreResults();
            } catch (SQLFeatureNotSupportedException onlyOne) {
                break;
            }
        }
        putValue(total);
    }

    private void query(long skipped, long most, String sql) throws SQLException {
        boolean isPrepared = bind(sql);
        if (most < Integer.MAX_VALUE - skipped) {
            statement.setMaxRows((int) (skipped + most));
        }
        try (ResultSet rows = isPrepared ? ((PreparedStatement) statement).executeQuery() : statement.executeQuery(sql)) {
            putTable(rows, skipped, most);
        }
    }

    /** The number of columns, and then every cell as text. */
    private void putTable(ResultSet rows, long skipped, long most) throws SQLException {
        int width = rows.getMetaData().getColumnCount();
        reply.number(width);
        for (long row = -skipped; row < most && rows.next(); row++) {
            for (int position = 1; row >= 0 && position <= width; position++) {
                reply.text(rows.getString(position));
            }
        }
    }

    private void describe(String sql) throws SQLException {
        PreparedStatement prepared = start(connection.prepareStatement(sql));
        ResultSetMetaData columns = prepared.getMetaData();
        if (columns == null) {
            prepared.setMaxRows(1);
            columns = prepared.executeQuery().getMetaData();
        }
        putColumns(columns);
        closeStatement();
    }

    private void putColumns(ResultSetMetaData columns) throws SQLException {
        reply.number(6);
        for (int position = 1; position <= columns.getColumnCount(); position++) {
            reply.text(columns.getColumnLabel(position));
            reply.text(Integer.toString(columns.getColumnType(position)));
            reply.text(columns.getColumnTypeName(position));
            reply.text(Integer.toString(columns.getPrecision(position)));
            reply.text(Integer.toString(columns.getScale(position)));
            reply.text(Boolean.toString(columns.isSigned(position)));
        }
    }

    private Column[] columns() {
        List<Column> columns = new ArrayList<>();
        while (request.hasMore()) {
            columns.add(new Column(columns.size() + 1, request));
        }
        return columns.toArray(new Column[0]);
    }

    /** A driver holds a whole fetch in memory, so each is sized by the widest row of the one before. */
    private void fetch(int firstRows, int mostRows, boolean heedsWarnings, Column[] columns)
            throws SQLException, IOException {
        ResultSet rows = result;
        int fetchRows = firstRows;
        int left = fetchRows;
        int widest = 1;
        while (rows.next()) {
            int start = reply.size();
            for (Column column : columns) {
                column.get(rows, reply);
            }
            if (heedsWarnings) {
                refuseLoss(rows.getWarnings());
            }
            widest = Math.max(widest, reply.size() - start);
            if (reply.size() >= FRAME_BYTES) {
                reply.send(Outgoing.ROWS);
                checkCancelled();
            }
            if (--left == 0) {
                int next = Math.max(1, Math.min(FETCH_BYTES / widest, Math.min(mostRows, fetchRows * 4)));
                if (next != fetchRows) {
                    quietly(() -> rows.setFetchSize(next));
                }
                left = fetchRows = next;
                widest = 1;
            }
        }
        reply.send(Outgoing.ROWS);
        closeStatement();
    }

    private void add(PreparedStatement insert) throws SQLException {
        for (; request.hasMore(); batchRows++) {
            for (Column column : parameters) {
                column.set(insert, request);
            }
            insert.addBatch();
        }
    }

    /** Answers with the number of rows that the database has not left out. */
    private void insert() throws SQLException {
        checkCancelled();
        long count = 0;
        for (int outcome : statement.executeBatch()) {
            count += outcome > 0 || outcome == Statement.SUCCESS_NO_INFO ? 1 : 0;
        }
        batchRows = 0;
        refuseTruncation();
        reply.number(count);
    }

    private void refuseTruncation() throws SQLException {
        refuseLoss(statement.getWarnings());
        statement.clearWarnings();
    }

    /** The states say that text was cut, and that a character was replaced. */
    private static void refuseLoss(SQLWarning first) throws SQLException {
        for (SQLWarning warning = first; warning != null; warning = warning.getNextWarning()) {
            String state = warning.getSQLState();
            if (warning instanceof DataTruncation || "01004".equals(state) || "01517".equals(state)) {
                String place = warning instanceof DataTruncation ? " at column " + ((DataTruncation) warning).getIndex() : "";
                throw new SQLException(warning.getMessage() + place, "22001");
            }
        }
    }

    /** Sends the state, the message, the vendor's number, and the row of a batch that is to blame or else -1. */
    private void fail(Throwable failure) throws IOException {
        long row = -1;
        if (failure instanceof BatchUpdateException) {
            row = failedRow(((BatchUpdateException) failure).getUpdateCounts());
            // The exception for the batch may spell out the whole row.
            SQLException next = ((SQLException) failure).getNextException();
            failure = next == null ? failure : next;
        }
        String state = failure instanceof SQLException ? stateOf((SQLException) failure) : null;
        String message = failure instanceof SQLException ? failure.getMessage() : failure.toString();
        for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
            state = cause instanceof OutOfMemoryError ? "no memory" : state;
        }
        reply.clear();
        reply.text(state);
        reply.text(message);
        reply.number(failure instanceof SQLException ? ((SQLException) failure).getErrorCode() : 0);
        reply.number(row);
        reply.send(Outgoing.FAILED);
    }

    /** The state 38000 says only that a routine threw, as Derby's do on a lock's timeout. What it threw says more. */
    private static String stateOf(SQLException failure) {
        if (ROUTINE_FAILED.equals(failure.getSQLState())) {
            for (Throwable chained : failure) {
                String state = chained instanceof SQLException ? ((SQLException) chained).getSQLState() : null;
                if (state != null && !state.equals(ROUTINE_FAILED)) {
                    return state;
                }
            }
        }
        return failure.getSQLState();
    }

    /** Drivers stop at the row, or mark it, or mark them all. */
    private long failedRow(int[] outcomes) {
        if (outcomes == null || outcomes.length < batchRows) {
            return outcomes == null ? -1 : outcomes.length;
        }
        int first = -1;
        int failed = 0;
        for (int row = outcomes.length - 1; row >= 0; row--) {
            if (outcomes[row] == Statement.EXECUTE_FAILED) {
                first = row;
                failed++;
            }
        }
        return failed == batchRows && failed > 1 ? -1 : first;
    }
}
