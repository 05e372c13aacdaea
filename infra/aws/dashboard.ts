import { execFileSync } from 'node:child_process';
import { DASHBOARD_FOLDER } from '../../functions/handlers/lambda/environment.ts';

/** Builds the dashboard, and gives the files to put beside the API's bundle. SST runs this in the project's root. */
export function buildDashboard(): sst.aws.FunctionArgs['copyFiles'] {
  execFileSync(process.execPath, ['scripts/build.mjs', 'ui'], { stdio: 'inherit' });
  return [{ from: 'dist/ui', to: DASHBOARD_FOLDER }];
}
