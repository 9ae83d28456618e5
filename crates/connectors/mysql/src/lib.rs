//! The MySQL and MariaDB connector.
