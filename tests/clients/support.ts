/** The server's URI, with `database` as its default. */
export function uri(database: string): string {
  const url = new URL(process.env.EBBDB_URI!);
  url.pathname = database;
  return url.href;
}

/** The same, for a user who was created in `database`. */
export function uriOf(user: string, password: string, database: string): string {
  const { host } = new URL(process.env.EBBDB_URI!);
  return `mongodb://${encodeURIComponent(user)}:${encodeURIComponent(password)}@${host}/${database}`;
}
