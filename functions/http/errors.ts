import type { ContentfulStatusCode } from 'hono/utils/http-status';

/** A refusal, with the status and the words that Swarm would use. */
export class ApiError extends Error {
  constructor(
    readonly status: ContentfulStatusCode,
    message: string,
    readonly code?: string,
  ) {
    super(message);
  }
}

export const INTERNAL_ERROR = "internal error; the control plane's log has the cause";

const rpc = (status: ContentfulStatusCode, code: string, description: string): ApiError =>
  new ApiError(status, `rpc error: code = ${code} desc = ${description}`);

export const badRequest = (message: string): ApiError => new ApiError(400, message);
export const invalid = (description: string): ApiError => rpc(400, 'InvalidArgument', description);
export const failedPrecondition = (description: string): ApiError => rpc(400, 'FailedPrecondition', description);
export const alreadyExists = (description: string): ApiError => rpc(409, 'AlreadyExists', description);
export const unimplemented = (description: string): ApiError => rpc(501, 'Unimplemented', description);
export const notFound = (kind: string, reference: string): ApiError =>
  new ApiError(404, `${kind} ${reference} not found`);

/** Swarm's 500s for what are really the caller's mistakes. Clients have come to match on them. */
export const untyped = (description: string): ApiError => rpc(500, 'Unknown', description);
