// Bundled, and run under Lambda's runtime client. Each answers with the status and content type that the query names.
import type { LambdaFunctionURLEvent } from 'aws-lambda';
import { streamResponse } from '../../../functions/handlers/lambda/function-url.ts';

function wanted({ rawQueryString }: LambdaFunctionURLEvent) {
  const query = new URLSearchParams(rawQueryString);
  const headers = { 'content-type': query.get('type') ?? 'text/plain', 'api-version': '1.47' };
  return { query, headers, status: Number(query.get('status') ?? 200) };
}

const BODIES: Record<string, () => ReadableStream> = {
  late: () => new ReadableStream({ start: (controller) => void setTimeout(() => controller.close(), 20) }),
  endless: () => new ReadableStream({ start: () => void setInterval(() => undefined, 1000) }),
  broken: () =>
    new ReadableStream({
      start(controller) {
        controller.enqueue(Buffer.from('half'));
        setTimeout(() => controller.error(new Error('this body breaks on purpose')), 200);
      },
    }),
};

export const ours = awslambda.streamifyResponse(async (event: LambdaFunctionURLEvent, stream) => {
  const { query, ...init } = wanted(event);
  const response = new Response(BODIES[query.get('body') ?? '']?.(), init);
  await streamResponse(response, stream, { hasDetails: query.has('details'), keepAliveMs: 1000 });
});

/** Sends its headers and no body, as any server would. */
export const unpadded = awslambda.streamifyResponse(async (event: LambdaFunctionURLEvent, stream) => {
  const { status, headers } = wanted(event);
  const output = awslambda.HttpResponseStream.from(stream, { statusCode: status, headers });
  output.write('');
  output.end();
});
