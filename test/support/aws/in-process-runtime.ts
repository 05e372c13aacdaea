import { PassThrough, type Writable } from 'node:stream';
import type { LambdaFunctionURLEvent } from 'aws-lambda';
import { type Invoke, PRELUDE_END } from './function-url.ts';

/** Defines the global that Lambda's runtime gives to streaming functions, for tests that look inside one. */
export function installStreamingRuntime(): void {
  const from = (stream: Writable, prelude: object): Writable => {
    stream.write(Buffer.concat([Buffer.from(JSON.stringify(prelude)), PRELUDE_END]));
    return stream;
  };
  Object.assign(globalThis, { awslambda: { HttpResponseStream: { from } } });
}

export function inProcess(handler: (event: LambdaFunctionURLEvent, stream: Writable) => Promise<void>): Invoke {
  return async (event) => {
    const output = new PassThrough();
    handler(event, output).catch((error) => output.destroy(error));
    return output;
  };
}
