import { availableParallelism, devNull } from 'node:os';
import { defineConfig, type TestProjectInlineConfiguration, type TestUserConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';
import { DEFAULT_VERSION } from './test/support/lab/engine-versions.ts';

const LONG =
  /e2e\/(cluster|engines|hosts|ingress|mixed-tunnels|move|nat|networks|stacks|tutorial|volumes)|app\/faults|ui\/streams/;

/** A fresh clone has no timings to go by, and a long file that starts last would run alone. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (LONG.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

/** These need root, Java or SST, or take long. `npm run test:fast` runs the rest. */
const SLOW = [
  'test/{e2e,infra,ui}/*.test.ts',
  'test/agent/network/resolver.test.ts',
  'test/docs/commands.test.ts',
  'test/functions/app/{bad-input,cost,faults,idle-bill,long-run,many-services}.test.ts',
  'test/functions/keys/rotation.test.ts',
  'test/functions/{nodes/nodes,services/updates,volumes/volumes}.test.ts',
  'test/functions/queues/*.test.ts',
  'test/functions/store/{dynamo-table,same-calls}.test.ts',
  'test/functions/handlers/runtime-client.test.ts',
];

const pass = (name: string, include: string[], options: TestUserConfig = {}): TestProjectInlineConfiguration => ({
  extends: true,
  test: { name, include, ...options },
});

/** Every test runs on the newest engine, and a few again where engines differ most, unless one engine was asked for. */
function passes(): TestProjectInlineConfiguration[] {
  if (process.env.STARLING_BENCH) return [pass('benchmark', [process.env.STARLING_BENCH])];
  // Loading the source afresh for each file would take longer than most of these tests do.
  const all = [pass('fast', ['test/**/*.test.ts'], { exclude: SLOW, isolate: false }), pass('slow', SLOW)];
  if (DEFAULT_VERSION === 'system' || process.env.STARLING_TEST_ENGINE) return all;
  return [
    ...all,
    pass('system engine', ['test/e2e/{containers,network-neighbours,up}.test.ts'], {
      env: { STARLING_TEST_ENGINE: 'system' },
    }),
    pass('containerd store', ['test/e2e/images.test.ts'], { env: { STARLING_TEST_IMAGE_STORE: 'containerd' } }),
  ];
}

export default defineConfig({
  test: {
    projects: passes(),
    // End-to-end tests mostly wait, so even two cores have room for a second file.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    // These only catch a hang. Real engines on a busy machine are slow, and no test measures speed.
    testTimeout: 360_000,
    // On a fresh machine, the first hook that needs the AWS backend installs SST's platform.
    hookTimeout: 480_000,
    expect: { poll: { timeout: 20_000 } },
    sequence: { sequencer: LongestFirst },
    env: {
      // Engines live in sbin, which not every root shell has on its path. `npm test` fetches the clients.
      PATH: `${import.meta.dirname}/node_modules/.cache/starling-clients:${process.env.PATH}:/usr/sbin:/sbin`,
      // No test may find a real account, ask a metadata service or send telemetry.
      AWS_ACCESS_KEY_ID: 'test',
      AWS_SECRET_ACCESS_KEY: 'test',
      AWS_SESSION_TOKEN: '',
      AWS_PROFILE: '',
      AWS_REGION: 'us-east-1',
      AWS_CONFIG_FILE: devNull,
      AWS_SHARED_CREDENTIALS_FILE: devNull,
      AWS_EC2_METADATA_DISABLED: 'true',
      DDB_LOCAL_TELEMETRY: '0',
      SST_TELEMETRY_DISABLED: '1',
      DO_NOT_TRACK: '1',
    },
  },
});
