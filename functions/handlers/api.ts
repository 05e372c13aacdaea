import { resolve } from 'node:path';
import type { Writable } from 'node:stream';
import type { LambdaFunctionURLEvent } from 'aws-lambda';
import { HonoRequest } from 'hono/request';
import { createApi } from '../app/api.ts';
import { assetsIn } from '../dashboard/assets.ts';
import { flagOf } from '../http/query.ts';
import { DASHBOARD_FOLDER } from './lambda/environment.ts';
import { acceptsGzip, requestFrom, streamResponse } from './lambda/function-url.ts';
import { quotaReader } from './lambda/quota.ts';
import { logRequest } from './lambda/request-log.ts';
import { awsContext, perProcess } from './lambda/wiring.ts';

const assets = assetsIn(resolve(process.env.LAMBDA_TASK_ROOT ?? '', DASHBOARD_FOLDER));

const api = perProcess(async () =>
  createApi({ ...(await awsContext()), assets, concurrencyQuota: quotaReader() }, { trusted: false }),
);

async function serve(event: LambdaFunctionURLEvent, stream: Writable): Promise<void> {
  const [app, { clock, log }] = await Promise.all([api(), awsContext()]);
  const { requestId, http } = event.requestContext;
  const { sourceIp, method } = http;
  const began = clock.now();
  const request = requestFrom(event);
  const response = await app.fetch(request, { address: sourceIp });
  const ms = clock.now() - began;
  logRequest(log, { requestId, sourceIp, method, path: event.rawPath, status: response.status, ms });
  const hasDetails = flagOf(new HonoRequest(request), 'details');
  await streamResponse(response, stream, { gzip: acceptsGzip(event), hasDetails });
}

export const handler = awslambda.streamifyResponse(serve);
