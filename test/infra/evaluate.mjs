// Runs sst.config.ts under Pulumi's mocks, and writes what it would deploy to a file. It is bundled by graph.ts, which
// supplies SST's globals.
import { writeFileSync } from 'node:fs';
import { output, runtime } from '@pulumi/pulumi';
import { run } from 'sst-platform/auto/run.ts';
import config from '../../sst.config.ts';
import { ACCOUNT, REGION } from '../support/aws/account.ts';

const [stage, resultFile] = process.argv.slice(2);

/** What the providers would add to a resource's inputs. */
function outputsOf({ type, name, inputs }) {
  const service = type.split(/[:/]/)[1];
  const physicalName = inputs.name ?? name;
  const arn = `arn:aws:${service}:${REGION}:${ACCOUNT}:${physicalName}`;
  const tableArn = `arn:aws:dynamodb:${REGION}:${ACCOUNT}:table/${physicalName}`;
  const particular = {
    'aws:dynamodb/table:Table': { arn: tableArn, streamArn: `${tableArn}/stream/label` },
    'aws:iam/role:Role': { arn: `arn:aws:iam::${ACCOUNT}:role/${physicalName}` },
    'aws:lambda/functionUrl:FunctionUrl': { functionUrl: `https://id.lambda-url.${REGION}.on.aws/` },
    'aws:sqs/queue:Queue': { url: `https://sqs.${REGION}.amazonaws.com/${ACCOUNT}/${physicalName}` },
    'random:index/randomBytes:RandomBytes': () => ({ base64: Buffer.alloc(inputs.length, stage).toString('base64') }),
    'random:index/randomPassword:RandomPassword': () => ({
      result: `a1${inputs.upper === false ? '' : 'A'}${inputs.special === false ? '' : '!'}`.padEnd(
        inputs.length,
        stage,
      ),
    }),
  }[type];
  return { name: physicalName, arn, ...(typeof particular === 'function' ? particular() : particular) };
}

function answer({ token, inputs }) {
  if (token.endsWith(':getPolicyDocument')) return { ...inputs, json: JSON.stringify(inputs) };
  return { partition: 'aws', region: REGION, name: REGION, accountId: ACCOUNT };
}

const graph = { resources: [] };
await runtime.setMocks({
  call: answer,
  newResource(resource) {
    const state = { ...resource.inputs, ...outputsOf(resource) };
    if (resource.custom) graph.resources.push({ type: resource.type, label: resource.name, ...state });
    return { id: resource.name, state };
  },
});

// The mocks are not told of a resource's place in the graph, so it is read from the call that registers it.
const monitor = runtime.getMonitor();
const register = monitor.registerResource.bind(monitor);
monitor.registerResource = (request, done) =>
  register(request, (error, reply) => {
    const resource = graph.resources.find(
      ({ type, label }) => type === request.getType() && label === request.getName(),
    );
    if (resource) Object.assign(resource, { urn: reply.getUrn(), after: request.getDependenciesList() });
    done(error, reply);
  });

graph.app = Object.assign(globalThis.$app, { stage }, config.app({ stage }));
await runtime.runInPulumiStack(async () => {
  output(await run(config.run)).apply((outputs) => Object.assign(graph, { outputs }));
});
// Resources go on being registered for as long as any output is unresolved.
process.on('exit', () => writeFileSync(resultFile, JSON.stringify(graph)));
