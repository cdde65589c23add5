"""A database and a service for each tenant."""

import hashlib

from shipway import Stack

with Stack() as stack:
    tenants = stack.parameters["tenants"].split(",")
    # Registering returns at once, so the databases are made side by side.
    databases = {tenant: stack.resource(f"{tenant}-db", {"class": "postgres.database"}) for tenant in tenants}

    for tenant, database in databases.items():
        name = stack.wait(database.name)
        shard = int(hashlib.sha256(str(name).encode()).hexdigest(), 16) % 16
        stack.service(
            tenant,
            {
                "image": "postgres:17",
                "entrypoint": ["sh", "-c", "trap exit TERM; sleep 1000000 & wait"],
                "ready": {"exec": ["sh", "-c", 'psql "$URL" -c "SELECT 1"']},
                "env": {"URL": database.url, "ADDRESS": f"{database.host}:{database.port}", "SHARD": shard},
            },
        )
