//! What the user may do, so that a load is planned within that, or is refused before its first write.

use mongodb::bson::{Bson, Document, doc};
use rowferry_core::{Error, Result};

use crate::server::Server;

pub struct Rights {
    database: String,
    /// `None` where nobody has logged in, and the server alone can tell.
    privileges: Option<Vec<Document>>,
}

impl Rights {
    pub fn read(server: &Server) -> Result<Self> {
        let status = server.run(doc! {"connectionStatus": 1, "showPrivileges": true})?;
        let list = |name| status.get_document("authInfo").ok()?.get_array(name).ok();
        let privileges = list("authenticatedUsers")
            .filter(|users| !users.is_empty())
            .and(list("authenticatedUserPrivileges"));
        let privileges = privileges.map(|all| all.iter().filter_map(Bson::as_document).cloned().collect());
        Ok(Self { database: server.name().to_owned(), privileges })
    }

    pub fn allow(&self, collection: &str, actions: &[&str]) -> bool {
        let Some(privileges) = &self.privileges else {
            return !actions.contains(&"bypassDocumentValidation");
        };
        let covers = |resource: &Document| {
            let is = |part, name: &str| resource.get_str(part).is_ok_and(|own| own.is_empty() || own == name);
            resource.contains_key("anyResource") || is("db", &self.database) && is("collection", collection)
        };
        let covering =
            privileges.iter().filter(|privilege| privilege.get_document("resource").is_ok_and(covers));
        let granted = covering
            .filter_map(|privilege| privilege.get_array("actions").ok())
            .flatten()
            .filter_map(Bson::as_str);
        actions.iter().all(|action| granted.clone().any(|own| own == *action || own == "anyAction"))
    }

    pub fn need(&self, collection: &str, actions: &[&str]) -> Result<()> {
        match actions.iter().find(|action| !self.allow(collection, &[action])) {
            Some(action) => Err(Error::usage(format!(
                "the user lacks the right to {action} in {}.{collection}",
                self.database
            ))
            .with_hint("grant it the role readWrite on the database")),
            None => Ok(()),
        }
    }
}
