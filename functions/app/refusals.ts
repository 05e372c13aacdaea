import { ApiError, badRequest, invalid } from '../http/errors.ts';
import { Unavailable } from '../networks/unavailable.ts';
import { WritesPaused } from '../runtime/pause.ts';
import { TableLimitError } from '../store/adapters/limits.ts';
import { Conflict } from '../store/store.ts';

/** What the caller is told of an error. Undefined for one that is our own fault, whose words are for the log. */
export function asRefusal(error: Error): ApiError | undefined {
  if (error instanceof ApiError) return error;
  if (error instanceof Unavailable) return invalid(error.message);
  if (error instanceof WritesPaused) return new ApiError(503, error.message);
  if (error instanceof TableLimitError) return badRequest(`this cannot be stored: ${error.message}`);
  if (error instanceof Conflict) return new ApiError(503, `${error.message}; try again`);
  return undefined;
}
