type Write = (fields: object, message: string) => void;

/** The part of pino that we use. Errors go in the `err` field. */
export interface Logger {
  debug: Write;
  info: Write;
  warn: Write;
  error: Write;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
