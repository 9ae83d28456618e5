import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.nio.charset.MalformedInputException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;

/**
 * H2 behind the URLs and product names of databases that cannot be had. It logs what it is asked, and respells what
 * H2 lacks, and refuses a few things as their drivers are known to. So it shows that Rowferry's steps fit together, and not that the real database takes them.
 */
public final class StandIn extends org.h2.Driver {
    private static final Map<String, String> PRODUCTS =
            Map.of("db2", "DB2/LINUXX8664", "as400", "DB2 UDB for AS/400", "teradata", "Teradata", "vdb", "Denodo");
    private static final Map<String, Integer> SETTERS = Map.of("setLong", Types.BIGINT, "setString", Types.VARCHAR,
            "setBigDecimal", Types.DECIMAL, "setBytes", Types.VARBINARY);
    private static final String[][] RESPELT = {
        {" (CCSID 1208|CHARACTER SET UNICODE|NO PRIMARY INDEX|ON ROLLBACK RETAIN CURSORS|\\(CASESPECIFIC\\))", ""},
        {"^(LOCK(ING)? TABLE|SET CURRENT LOCK) .*", "SET @locked = 1"},
        {"^SELECT DatabaseName FROM DBC.DatabasesV .*", "SELECT CURRENT_SCHEMA"},
        {"^SELECT CURRENT_SCHEMA FROM SYSIBM", "SELECT RPAD(CURRENT_SCHEMA, 8) FROM SYSIBM"},
        // H2 has no hour 24, so one time of day plays it.
        {"CHAR\\((\"\\w+\"), JIS\\)", "REPLACE(CAST($1 AS VARCHAR(10)), '11:11:11', '24:00:00')"},
        {"\\) WITH NO DATA", " WHERE 1 = 0)"},
        {"VARBYTE", "VARBINARY"},
        {"\\bBYTES\\(", "OCTET_LENGTH("},
        {"^RENAME TABLE (.*) TO ", "ALTER TABLE $1 RENAME TO "},
        {"(?s)^UPDATE t FROM (.*?), (.*?) SET (.*?) WHERE (.*)", "MERGE INTO $1 USING $2 ON $4 WHEN MATCHED THEN UPDATE SET $3"},
    };

    @Override
    public Connection connect(String url, Properties properties) throws SQLException {
        log(url + " " + properties);
        Connection h2 = super.connect(System.getenv("STAND_IN_URL"), new Properties());
        return (Connection) watched(Connection.class, h2, PRODUCTS.get(url.split(":")[1]));
    }

    private static Object watched(Class<?> type, Object target, String product) {
        Map<Object, Object> bound = new HashMap<>();
        return Proxy.newProxyInstance(StandIn.class.getClassLoader(), new Class<?>[] {type}, (proxy, method, given) -> {
            String name = method.getName();
            if (name.equals("getDatabaseProductName")) {
                return product;
            }
            if (product.startsWith("DB2/") && name.equals("getSchema")) {
                return String.format("%-8s", method.invoke(target, given));
            }
            if (product.equals("Teradata") && (name.equals("setNull") || SETTERS.containsKey(name))) {
                Object code = name.equals("setNull") ? given[1] : SETTERS.get(name);
                if (!bound.computeIfAbsent(given[0], position -> code).equals(code)) {
                    throw new SQLException("parameter " + given[0] + " has two types in one batch", "HY000", 857);
                }
            }
            if (product.endsWith("400") && given != null && String.valueOf(given[0]).contains("OVERRIDING")) {
                throw new SQLException("no column is always generated", "42601");
            }
            if (given != null && (name.startsWith("execute") || name.equals("prepareStatement"))) {
                log(given[0]);
                for (String[] pair : RESPELT) {
                    given[0] = ((String) given[0]).replaceAll(pair[0], pair[1]);
                }
            }
            try {
                Object result = method.invoke(target, given);
                if (name.equals("executeBatch")) {
                    log("a batch of " + ((int[]) result).length);
                }
                if (name.equals("getString") && "undecodable".equals(result)) {
                    throw new SQLException("cannot convert", null, -4220, new MalformedInputException(1));
                }
                boolean isWatched = result instanceof Statement || result instanceof DatabaseMetaData
                        || name.equals("executeQuery") && product.startsWith("DB2/");
                return isWatched ? watched(method.getReturnType(), result, product) : result;
            } catch (InvocationTargetException wrapped) {
                throw wrapped.getCause();
            }
        });
    }

    private static synchronized void log(Object line) throws SQLException {
        try {
            Path log = Path.of(System.getenv("STAND_IN_LOG"));
            Files.writeString(log, line + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        } catch (java.io.IOException failure) {
            throw new SQLException(failure);
        }
    }
}
