package cell

import "github.com/narugn/narugn/internal/service/deploy"

type logicParts struct{ deploy *deploy.Service }

func (c *runningCell) wireLogic() error {
	c.deploy = deploy.New(deploy.Config{Node: c.node, Store: c.store, Calls: c.calls, Door: c.door, Logger: c.logger})
	c.loop(c.deploy.Follow)
	c.loop(c.deploy.Sweep)
	return nil
}
